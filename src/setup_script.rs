//! SQL that gives another database what a dump of the schema alone leaves out.
//!
//! Every name in it is qualified, and every literal reads the same under any setting. Nothing in it
//! commits, so it runs statement by statement or as one transaction.

use shardid_core::id::Shard;
use shardid_core::layout::Layout;
use shardid_pg::spi::{self, quote_literal};

use crate::catalog::{self, Config, Placement};
use crate::{layouts, time};

/// Under autocommit, this bounds the locks that are held at once.
const SHARDS_PER_STATEMENT: usize = 250;

pub fn write() -> String {
    let config = Config::read();
    let mut statements = extension();
    statements.push(format!("SELECT shardid.set_epoch({});", timestamp(config.epoch_ms)));

    let mut defined = layouts::defined();
    defined.sort_by(|(one, _), (other, _)| one.cmp(other));
    statements.extend(defined.iter().map(|(name, layout)| definition(name, *layout)));

    statements.extend(
        config.shard_count.map(|count| format!("SELECT shardid.fix_shard_count({count});")),
    );
    let local = Placement::all().into_iter().filter(|row| row.is_local() && row.is_created());
    let shards: Vec<Shard> = local.map(|row| row.shard).collect();
    statements.extend(shards.chunks(SHARDS_PER_STATEMENT).map(creation));
    statements.join("\n") + "\n"
}

fn extension() -> Vec<String> {
    let schema = catalog::extension_schema();
    let mut statements = Vec::new();
    if !["public", "pg_catalog"].contains(&schema.as_str()) {
        statements.push(format!("CREATE SCHEMA IF NOT EXISTS {schema};"));
    }
    statements.push(format!("CREATE EXTENSION IF NOT EXISTS shardid WITH SCHEMA {schema};"));
    statements
}

fn definition(name: &str, layout: Layout) -> String {
    let (widths, scale) = (layout.widths(), layout.timescale());
    format!(
        "SELECT shardid.define_layout({}, {}, {}, {}, {}, '{} milliseconds', '{}');",
        quote_literal(name),
        widths.time,
        widths.node,
        widths.sequence,
        timestamp(scale.epoch_ms),
        scale.unit_ms,
        layout.order().name()
    )
}

/// `shards` are in order, and not empty.
fn creation(shards: &[Shard]) -> String {
    let (first, last) = (shards[0], shards[shards.len() - 1]);
    let numbers = if (last.number() - first.number()) as usize + 1 == shards.len() {
        format!("generate_series({first}, {last})")
    } else {
        let listed: Vec<String> = shards.iter().map(Shard::to_string).collect();
        format!("unnest(ARRAY[{}])", listed.join(", "))
    };
    format!(
        "SELECT pg_catalog.count(shardid.create_shard(shard)) AS shards FROM pg_catalog.{numbers} AS shard;"
    )
}

fn timestamp(unix_ms: i64) -> String {
    let text = spi::text(
        r#"SELECT replace(to_char($1 AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS.MS"+00" AD'), ' AD', '')"#,
        &[time::timestamp(unix_ms).into()],
    );
    quote_literal(text.expect("the time is finite"))
}
