//! `shardid status`.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use indicatif::HumanBytes;

use crate::database::Database;
use crate::table::Table;

const BAR_WIDTH: u64 = 20;

/// Show each server's shards and bytes, and any unfinished work
#[derive(Args)]
#[command(after_help = "\
Example:
  shardid status --url postgres://admin@db1.internal/app")]
pub struct Status;

/// A server that has no shard yet is listed too.
const SIZES: &str = "
    SELECT server, count(shard), CASE WHEN count(bytes) = count(shard) THEN coalesce(sum(bytes), 0)::bigint END
    FROM shardid.shard_stats FULL JOIN (SELECT name FROM shardid.servers) AS added (server) USING (server)
    GROUP BY server ORDER BY server <> 'local', server";

const COUNTS: &str = "
    SELECT server, count(shard), NULL::bigint
    FROM shardid.shard_map FULL JOIN (SELECT name FROM shardid.servers) AS added (server) USING (server)
    GROUP BY server ORDER BY server <> 'local', server";

/// The plain edition can measure only its own shards.
const PLAIN_SIZES: &str = "
    SELECT server, count(*), CASE WHEN server = 'local' THEN (
        SELECT coalesce(sum(pg_total_relation_size(oid)), 0)::bigint FROM pg_class
        WHERE relkind IN ('r', 'm') AND relnamespace IN (SELECT to_regnamespace(schema_name) FROM shardid.status)) END
    FROM shardid.shard_map GROUP BY server ORDER BY server <> 'local', server";

const UNFINISHED: &str = "
    SELECT format('migration %s', name), format('CALL shardid.migrate(%L);', name)
    FROM shardid.migrations WHERE NOT finished";

const UNFINISHED_IN_EXTENSION: &str = "
    SELECT format('creating %s shards', count(*)), 'Repeat the CALL shardid.create_shards(...)'
    FROM shardid.shard_map WHERE state = 'creating' HAVING count(*) > 0
    UNION ALL SELECT format('router %s', name), 'Repeat the CALL shardid.create_router(...) or drop_router(...)'
    FROM shardid.routers WHERE NOT ready
    UNION ALL (
        SELECT format('move of shard %s from %s to %s, at %s', shard, source, target, concat_ws(': ', step, progress)),
               CASE step WHEN 'aborting' THEN format('CALL shardid.abort_move(%s);', shard)
                         ELSE format('CALL shardid.move_shard(%s, %L);', shard, target) END
        FROM shardid.moves WHERE finished_at IS NULL ORDER BY id)";

const LEFTOVERS: &str = "
    SELECT format('old copies of moved shards: %s', count(*)), 'CALL shardid.drop_old_copies();'
    FROM shardid.moves WHERE old_copy IS NOT NULL AND finished_at IS NOT NULL HAVING count(*) > 0";

struct Server {
    name: String,
    shards: u64,
    /// `None` if it cannot be measured.
    bytes: Option<u64>,
}

pub async fn show(database: &Database) -> Result<ExitCode> {
    let servers = servers(database).await?;
    if servers.is_empty() {
        database.say("There are no shards yet: this database mints for shard 0.");
    }
    if io::stdout().is_terminal() { draw(&servers) } else { list(&servers) }?;

    let kinds = [
        ("unfinished", UNFINISHED),
        ("unfinished", UNFINISHED_IN_EXTENSION),
        ("leftover", LEFTOVERS),
    ];
    for &(kind, query) in if database.is_extension { &kinds[..] } else { &kinds[..1] } {
        for row in database.query(query, &[]).await? {
            let (work, remedy): (&str, &str) = (row.get(0), row.get(1));
            match io::stdout().is_terminal() {
                true => database.print(&format!("\n{kind}: {work}\n    {remedy}")),
                false => Table::new([("", 0); 3]).row([kind, work, remedy].map(Into::into))?,
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn servers(database: &Database) -> Result<Vec<Server>> {
    let sizes = if database.is_extension { SIZES } else { PLAIN_SIZES };
    let rows = match database.query(sizes, &[]).await {
        // The map is most wanted when a server is down.
        Err(error) if database.is_extension => {
            database.say(&format!("warning: cannot measure the shards: {error}"));
            database.query(COUNTS, &[]).await?
        }
        rows => rows?,
    };
    let read = |row: &shardid_client::tokio_postgres::Row| Server {
        name: row.get(0),
        shards: row.get::<_, i64>(1).unsigned_abs(),
        bytes: row.get::<_, Option<i64>>(2).map(i64::unsigned_abs),
    };
    Ok(rows.iter().map(read).collect())
}

fn list(servers: &[Server]) -> io::Result<()> {
    let mut table = Table::new([("server", 0), ("shards", 0), ("bytes", 0)]);
    servers.iter().try_for_each(|Server { name, shards, bytes }| {
        table.row([
            name.clone(),
            shards.to_string(),
            bytes.map_or(String::new(), |it| it.to_string()),
        ])
    })
}

fn draw(servers: &[Server]) -> io::Result<()> {
    let most = |of: fn(&Server) -> u64| servers.iter().map(of).max().unwrap_or(0).max(1);
    let (most_shards, most_bytes) = (most(|it| it.shards), most(|it| it.bytes.unwrap_or(0)));
    let bar = |value: u64, most: u64| "█".repeat((value * BAR_WIDTH).div_ceil(most) as usize);
    let name_width = most(|it| it.name.chars().count() as u64).max(6) as usize;

    let shards_width = 7 + BAR_WIDTH as usize;
    let mut table =
        Table::new([("server", name_width), ("shards", shards_width), ("      bytes", 0)]);
    for Server { name, shards, bytes } in servers {
        let size = bytes.map_or("unknown".into(), |it| HumanBytes(it).to_string());
        table.row([
            name.clone(),
            format!("{shards:6} {}", bar(*shards, most_shards)),
            format!("{size:>11} {}", bar(bytes.unwrap_or(0), most_bytes)),
        ])?;
    }
    Ok(())
}
