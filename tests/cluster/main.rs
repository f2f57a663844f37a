//! Servers, migrations, routers and moves, on real clusters.

mod doctor;
mod growth;
mod interruptions;
mod lastval;
mod links;
mod load;
mod migrations;
mod moves;
mod quoting;
mod rewinds;
mod routers;
mod servers;
mod stats;

use shardid_harness::{Cluster, Connection};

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
    format!(
        "DO $$ DECLARE move integer := (SELECT id FROM shardid.moves WHERE finished_at IS NULL); BEGIN
             IF move IS NULL THEN
                 move := shardid.move_begin({shard}, '{server}');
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
        UNION ALL SELECT relname FROM pg_class WHERE relname LIKE 'shardid_move%'
        UNION ALL SELECT tgname FROM pg_trigger WHERE tgrelid::regclass::text ~ '^shard_[0-9]+[.]' AND tgname ~ 'gate'
        UNION ALL SELECT state FROM shardid.shard_map WHERE state <> 'active'";
    for server in cluster.servers() {
        assert_eq!(server.connect().text(TRACES), "");
    }
}
