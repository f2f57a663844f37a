//! Servers, migrations, routers and moves, on real clusters.

mod copies;
mod doctor;
mod growth;
mod interruptions;
mod lastval;
mod links;
mod load;
mod migrations;
mod move_groups;
mod move_refusals;
mod move_schemas;
mod move_torture;
mod move_updates;
mod move_waits;
mod moves;
mod quoting;
mod rewinds;
mod router_columns;
mod router_locks;
mod router_migrations;
mod router_statements;
mod router_twin;
mod routers;
mod scripts;
mod servers;
mod shared;
mod stats;
mod turns;

use shardid_harness::{Cluster, Connection, Server, output_of};

/// The call that stores and runs a script.
fn migrate(name: &str, script: &str) -> String {
    format!("CALL shardid.migrate($name${name}$name$, $script${script}$script$)")
}

const PHOTOS: &str = "
    CREATE TABLE photos (
        id bigint PRIMARY KEY DEFAULT next_id(),
        user_id bigint NOT NULL,
        caption text NOT NULL DEFAULT 'untitled'
    )";

const STEPS: [&str; 7] =
    ["preparing", "copying", "building", "verifying", "switching", "opening", "cleaning"];

const FINDINGS: &str = "SELECT subject, problem, remedy FROM shardid.doctor()";

/// Shards with the photos table, and a router for each of its two keys.
fn routed(cluster: &Cluster, count: usize, servers: &str) -> Connection {
    let mut db = cluster.connect();
    db.run(&format!("CALL shardid.create_shards({count}, '{{{servers}}}')"));
    db.run(&migrate("photos", PHOTOS));
    db.run("CALL shardid.create_router('photos', 'id', 'id')");
    db.run("CALL shardid.create_router('photos', 'user_id', 'key', 'by_user')");
    db
}

/// Takes a move as far as a step. With `lose_next`, also does that step's work on the other
/// servers and loses the coordinator's record of it, as a crash before its commit would.
fn move_until(shard: usize, server: &str, step: &str, lose_next: bool) -> String {
    drive_until(&format!("move_begin({shard}, '{server}')"), step, lose_next)
}

/// The same, for the group that takes a server's shards away.
fn drain_until(server: &str, step: &str, lose_next: bool) -> String {
    drive_until(&format!("rebalance_begin('{server}')"), step, lose_next)
}

fn drive_until(begin: &str, step: &str, lose_next: bool) -> String {
    format!(
        "DO $$ DECLARE move integer := (SELECT min(id) FROM shardid.moves WHERE finished_at IS NULL); BEGIN
             IF move IS NULL THEN
                 move := shardid.{begin};
             END IF;
             COMMIT;
             WHILE (SELECT step FROM shardid.moves WHERE id = move) <> '{step}' LOOP
                 PERFORM shardid.move_step(move, false);
                 COMMIT;
             END LOOP;
             WHILE {lose_next} LOOP
                 PERFORM shardid.move_step(move, false);
                 EXIT WHEN (SELECT step FROM shardid.moves WHERE id = move) <> '{step}';
                 COMMIT;
             END LOOP;
             ROLLBACK;
         END $$"
    )
}

#[track_caller]
fn assert_no_trace_of_a_move(cluster: &Cluster) {
    const TRACES: &str = "
        SELECT slot_name FROM pg_replication_slots UNION ALL SELECT subname FROM pg_subscription
        UNION ALL SELECT pubname FROM pg_publication UNION ALL SELECT roname FROM pg_replication_origin
        UNION ALL SELECT relname FROM pg_class WHERE relname LIKE 'shardid_move%' AND oid::regclass::text !~ '_moved_.*_sequences'
        UNION ALL SELECT tgname FROM pg_trigger WHERE tgrelid::regclass::text ~ '^shard_[0-9]+[.]' AND tgname ~ 'gate'
        UNION ALL SELECT tgname FROM pg_trigger WHERE tgisinternal AND tgconstraint <> 0 AND tgenabled <> 'O'
        UNION ALL SELECT state FROM shardid.shard_map WHERE state <> 'active'";
    for server in cluster.servers() {
        assert_eq!(server.connect().text(TRACES), "");
    }
}

/// conda-forge builds 14 and 16 without it.
fn has_icu(db: &mut Connection) -> bool {
    db.value("SELECT EXISTS (SELECT FROM pg_collation WHERE collname = 'und-x-icu')")
}

/// The lines of a shard's dump, rows and all, in no order.
fn dump(server: &Server, shard: usize) -> Vec<String> {
    let schema = format!("--schema=shard_{shard:04}");
    let dump = output_of(server.client("pg_dump").arg(schema).env("PGTZ", "UTC"));
    let mut lines: Vec<String> =
        dump.lines().filter(|it| !it.contains("restrict ")).map(Into::into).collect();
    lines.sort();
    lines
}
