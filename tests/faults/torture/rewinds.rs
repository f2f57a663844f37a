//! A clock that jumps forward and returns, and the rewind of every shard, all under load.

use std::time::{SystemTime, UNIX_EPOCH};

use shardid_harness::{Connection, Server};

use super::ledger::{Ledger, SHARDS};

/// In seconds, like the rest.
const JUMP: i32 = 900;
/// How far before the jump the spent ranges begin, so that a later clock can land within them.
const WIDTH: i32 = 60;
/// A rewind needs a clock that is past all earlier IDs, those of the last jump too.
pub const CLEARANCE: i32 = JUMP + 300;

/// `clock` is the right one. Returns a clock that lies within the spent ranges.
pub fn jump_and_rewind(server: &Server, ledger: &Ledger, clock: i32) -> i32 {
    let mut db = server.connect();
    set_clock(server, &mut db, clock + JUMP);
    let first_at = db.text(&format!("SELECT now() - interval '{WIDTH} s'"));
    for shard in 0..SHARDS {
        let (promise, ids) =
            (ledger.promise(shard), db.column(&format!("SELECT next_ids(50, {shard})")));
        ledger.check(&promise, &ids);
        ledger.acknowledge(&promise, &ids);
    }
    set_clock(server, &mut db, clock);
    for shard in 0..SHARDS {
        ledger.rewinding(shard, || {
            let first: i64 = db.value(&format!("SELECT make_id('{first_at}', {shard}, 0)"));
            db.run(&format!("SELECT shardid.rewind({shard}, {first})"));
            first..=db.value(&format!("SELECT last_id FROM shardid.spent WHERE first_id = {first}"))
        });
    }
    clock + JUMP - WIDTH
}

/// Waits until `db` sees it, since the fake clock may lag.
fn set_clock(server: &Server, db: &mut Connection, clock: i32) {
    server.set_clock(&format!("{clock:+}"));
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    db.wait_until(&format!(
        "SELECT extract(epoch FROM now()) - {now} - {clock} BETWEEN 0 AND {WIDTH}"
    ));
}
