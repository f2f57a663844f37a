//! Columns that take IDs: are they wide enough, and do they mint for their own shard?

use shardid_core::id::Shard;
use shardid_pg::spi;

use super::{Finding, Severity};
use crate::catalog::Placement;
use crate::settings;

pub fn check() -> Vec<Finding> {
    spi::select(include_str!("minting_columns.sql"), &[], |row| {
        [too_narrow(row), mints_for_another_shard(row), mints_for_another_server(row)]
    })
    .into_iter()
    .flatten()
    .flatten()
    .collect()
}

fn too_narrow(row: &spi::Row) -> Option<Finding> {
    let problem = || format!("type {} is too narrow for an ID", row.text("type"));
    row.get::<bool>("is_narrow").then(|| finding(row, problem(), "TYPE bigint"))
}

/// The shard that a default mints for.
#[derive(PartialEq)]
enum Minted {
    For(Shard),
    ForDefaultShard,
}

fn minted(row: &spi::Row) -> Option<Minted> {
    let expression = row.nullable_text("expression")?;
    let (function_schema, argument) = expression.strip_suffix(')')?.split_once(".next_id(")?;
    match Shard::from_schema_name(function_schema) {
        Some(shard) => Some(Minted::For(shard)),
        None if function_schema != row.text("home") => None,
        None if argument.is_empty() => Some(Minted::ForDefaultShard),
        None => {
            // A constant is printed as (5)::bigint or '5'::bigint.
            let number = argument.strip_suffix("::bigint")?.trim_matches(['(', ')', '\'']);
            Shard::new(number.parse().ok()?).map(Minted::For)
        }
    }
}

fn mints_for_another_shard(row: &spi::Row) -> Option<Finding> {
    let schema = row.text("schema");
    let own = Shard::from_schema_name(&schema)?;
    let other = match minted(row).filter(|minted| *minted != Minted::For(own))? {
        Minted::For(shard) => format!("shard {shard}"),
        Minted::ForDefaultShard => "whichever shard is shardid.default_shard".into(),
    };
    let problem = format!("the default mints for {other}, but the table is in shard {own}");
    Some(finding(row, problem, &format!("SET DEFAULT {schema}.next_id()")))
}

fn mints_for_another_server(row: &spi::Row) -> Option<Finding> {
    let shard = match minted(row).filter(|_| !row.text("schema").starts_with("shard_"))? {
        Minted::For(shard) => shard,
        Minted::ForDefaultShard => settings::default_shard(),
    };
    let server = Placement::of(shard).filter(|it| !it.is_local())?.server;
    let problem =
        format!("the default mints for shard {shard}, which lives on server \"{server}\"");
    Some(finding(row, problem, &format!("SET DEFAULT {}.next_id_for({shard})", row.text("home"))))
}

fn finding(row: &spi::Row, problem: String, change: &str) -> Finding {
    let (table, column) = (row.text("table"), row.text("column"));
    Finding::new(
        Severity::Error,
        format!("{table}.{column}"),
        problem,
        format!("ALTER TABLE {table} ALTER COLUMN {column} {change};"),
    )
}
