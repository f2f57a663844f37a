use std::thread;

use shardid_harness::{Edition, Server, in_both_editions};

use crate::{assert_mints_above_the_table, insert, start};

in_both_editions!(a_standby_decodes_and_once_promoted_mints_above_the_primary);
fn a_standby_decodes_and_once_promoted_mints_above_the_primary(edition: Edition) {
    let mut primary = start(Server::builder().edition(edition));
    let standby = primary.standby("-10");
    let mut db = standby.connect();
    db.run("SELECT id_time(0)");
    primary.connect().run("SELECT shardid.set_epoch('2025-01-01')");
    primary.connect().run(&insert(5000));
    standby.wait_until_caught_up_with(&primary);

    let decode = "SELECT d.*, l.schema_name, id_time(id), id_floor('2026-01-01'), s.last_id >= id
                  FROM (SELECT max(id) AS id FROM shard_0005.t) AS t, decode_id(id) AS d, shardid.locate(id) AS l, shardid.status AS s
                  WHERE s.shard = 5";
    assert_eq!(db.text(decode), primary.connect().text(decode));
    for mint in ["next_id()", "next_id(5)", "next_ids(1)", "next_id_after(1)"] {
        db.fails(&format!("SELECT {mint}"), "25006");
    }
    // Before 16 a transaction on a standby can claim to be writable.
    let can_pretend = db.value("SELECT current_setting('server_version_num')::integer < 160000");
    let writes = [
        "next_id()",
        "shardid.set_epoch('2020-01-01')",
        "shardid.create_shard(6)",
        "shardid.create_public_id_key()",
        "shardid.grant_admin('postgres')",
        "shardid.create_node_pool('web', 1)",
        "shardid.lease_node('web', 'host', '1 s')",
    ];
    let is_extension = edition == Edition::Extension;
    for write in if is_extension { &writes[..] } else { &writes[..3] } {
        db.fails(&format!("SELECT {write}"), "25006");
        if can_pretend && is_extension {
            db.fails(&format!("RESET transaction_read_only; SELECT {write}"), "25006")
                .mentions("during recovery");
        }
    }
    if is_extension {
        db.run("SELECT shardid.doctor()");
    }

    primary.crash();
    standby.promote();
    assert_mints_above_the_table(&mut db);
}

in_both_editions!(a_transaction_that_only_minted_waits_for_a_synchronous_standby);
fn a_transaction_that_only_minted_waits_for_a_synchronous_standby(edition: Edition) {
    let primary = start(Server::builder().edition(edition));
    let mut standby = primary.standby("+0");
    let (mut open, mut minter, mut watcher) =
        (primary.connect(), primary.connect(), primary.superuser());
    primary.set_clock("+3600");
    minter.run("SELECT next_id(5)");
    primary.set_clock("+0");
    watcher.run("ALTER SYSTEM SET synchronous_standby_names = '*'");
    watcher.run("SELECT pg_reload_conf()");
    watcher.wait_until("SELECT sync_state = 'sync' FROM pg_stat_replication");
    standby.stop();

    // The covering record is another's, and already flushed here.
    open.run("BEGIN; SELECT count(*) FROM next_ids(60000, 5)");
    watcher.run("SET synchronous_commit = local; CREATE TABLE flush ()");
    let committed: i64 = thread::scope(|scope| {
        let minting = scope.spawn(|| minter.value("SELECT next_id(5)"));
        watcher.wait_until(
            "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep')",
        );
        standby.resume();
        minting.join().unwrap()
    });
    standby.promote();
    assert!(standby.connect().value::<i64>("SELECT next_id(5)") > committed);
}
