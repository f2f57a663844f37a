//! Waiting for the target to catch up.
//!
//! We write a row to the source's sentinel table and wait to see it on the target. Waiting for an
//! LSN instead would leave an asynchronous commit behind.

use std::time::{Duration, Instant};

use shardid_pg::wait;

use super::subscription;
use crate::catalog::Move;
use crate::cluster::rpc::Connection;

/// How long a step waits before it reports, and lets other administration in.
pub const STEP: Duration = Duration::from_secs(2);
/// Writers are held only once a change takes less than this to reach the target.
const SHORT_LAG: Duration = Duration::from_millis(100);
/// On a slow link no change is that quick, so a lag that has stopped falling will do.
const LAGS_COMPARED: usize = 5;

pub struct Beat(i64);

pub fn send_beat(source: &Connection, current: &Move) -> Beat {
    let insert =
        format!("INSERT INTO {} VALUES (txid_current()) RETURNING beat", current.sentinel());
    Beat(source.row(&insert, &[]))
}

/// Whether the target has all that the source had committed before the beat.
fn has_arrived(Beat(beat): &Beat, target: &Connection, current: &Move) -> bool {
    target.holds(
        &format!("SELECT EXISTS (SELECT FROM {} WHERE beat = {beat})", current.sentinel()),
        &[],
    )
}

/// Waits for replication for one step. It retries a failure for ever, so that is raised here.
pub fn wait_for(
    current: &Move,
    source: &Connection,
    target: &Connection,
    mut is_done: impl FnMut() -> bool,
) -> bool {
    // An earlier failure, as when the source restarted, may be counted a little late.
    if wait::poll(Some(STEP / 4), &mut is_done) {
        return true;
    }
    let before = subscription::error_count(target, current);
    if wait::poll(Some(STEP), is_done) {
        return true;
    }
    if subscription::error_count(target, current) != before
        && !has_lost_a_slot(current, source, target)
    {
        current
            .refusal("replication fails")
            .detail(format!("The log of server \"{}\" has the cause.", current.target))
            .hint(format!("Mend that, then run: {}", current.remedy()))
            .raise();
    }
    false
}

/// Replication never recovers from that. The source loses its slots in a failover or to
/// `max_slot_wal_keep_size`, and a target that crashes as it finishes a table may have dropped
/// that table's slot too early.
pub fn has_lost_a_slot(current: &Move, source: &Connection, target: &Connection) -> bool {
    const PRESENT: &str =
        "SELECT slot_name FROM pg_replication_slots WHERE wal_status IS DISTINCT FROM 'lost'";
    !wait::poll(Some(STEP), || {
        let present: Vec<String> = source.rows(PRESENT, &[]);
        subscription::slots_needed(target, current).iter().all(|slot| present.contains(slot))
    })
}

/// Whether the target is close enough behind for writers to be held while it catches up.
pub fn is_short(current: &Move, source: &Connection, target: &Connection) -> bool {
    let mut shortest = Duration::MAX;
    for _ in 0..LAGS_COMPARED {
        let (start, beat) = (Instant::now(), send_beat(source, current));
        if !wait_for(current, source, target, || has_arrived(&beat, target, current)) {
            break;
        }
        if start.elapsed() < SHORT_LAG || start.elapsed() > shortest {
            return true;
        }
        shortest = start.elapsed();
    }
    current.report("the target is catching up");
    false
}

/// While writers are held: waits for the target to have everything, but not for long.
pub fn catches_up(current: &Move, source: &Connection, target: &Connection) -> bool {
    let beat = send_beat(source, current);
    wait::poll(Some(STEP), || has_arrived(&beat, target, current))
}
