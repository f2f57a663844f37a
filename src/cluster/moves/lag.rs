//! Waiting for the target to catch up.
//!
//! We write a row to the source's sentinel table and wait to see it on the target. Waiting for an
//! LSN instead would leave an asynchronous commit behind.

use std::time::{Duration, Instant};

use shardid_pg::wait;

use super::endpoints::Endpoint;
use super::group::Group;
use super::waits::{self, STEP};
use super::{failures, subscription};

/// Writers are held only once a change takes less than this to reach the target.
const SHORT_LAG: Duration = Duration::from_millis(100);
/// On a slow link no change is that quick, so a lag that has stopped falling will do.
const LAGS_COMPARED: usize = 5;

pub struct Beat(i64);

pub fn send_beat(source: &Endpoint, group: &Group) -> Beat {
    let insert = format!("INSERT INTO {} VALUES (txid_current()) RETURNING beat", group.sentinel());
    Beat(source.row(&insert, &[]))
}

/// Whether the target has all that the source had committed before the beat.
fn has_arrived(Beat(beat): &Beat, target: &Endpoint, group: &Group) -> bool {
    target.holds(
        &format!("SELECT EXISTS (SELECT FROM {} WHERE beat = {beat})", group.sentinel()),
        &[],
    )
}

/// Waits for replication for one step. Raises if it fails, and names a transaction that holds it up.
pub fn wait_for(
    group: &Group,
    source: &Endpoint,
    target: &Endpoint,
    mut is_done: impl FnMut() -> bool,
) -> bool {
    // An earlier failure, as when the source restarted, may be counted a little late.
    if wait::poll(Some(STEP / 4), &mut is_done) {
        return true;
    }
    let before = subscription::error_count(target, group);
    if wait::poll(Some(STEP), &mut is_done) {
        return true;
    }
    if subscription::error_count(target, group) != before
        || failures::has_stalled(group, target, &mut is_done)
    {
        failures::raise(group, source, target);
        return false;
    }
    name_blocker(source);
    name_blocker(target);
    is_done()
}

/// A new slot waits for every transaction on its server that has written, in any database.
fn name_blocker(server: &Endpoint) {
    const BLOCKERS: &str = "
        SELECT ARRAY(SELECT unnest(pg_blocking_pids(pid))::bigint FROM pg_stat_activity
                     WHERE wait_event_type = 'Lock' AND datname = current_database()
                       AND (backend_type = 'walsender' OR pid IN (SELECT pid FROM pg_stat_subscription))
                     EXCEPT SELECT pg_backend_pid())";
    if let Some(blocker) = server.oldest_of(BLOCKERS, &[]) {
        waits::blocked(Some(blocker), &server.name, "end its transaction");
    }
}

/// Whether the target is close enough behind for writers to be held while it catches up.
pub fn is_short(group: &Group, source: &Endpoint, target: &Endpoint) -> bool {
    let mut shortest = Duration::MAX;
    for _ in 0..LAGS_COMPARED {
        let (start, beat) = (Instant::now(), send_beat(source, group));
        if !wait_for(group, source, target, || has_arrived(&beat, target, group)) {
            break;
        }
        if start.elapsed() < SHORT_LAG || start.elapsed() > shortest {
            return true;
        }
        shortest = start.elapsed();
    }
    group.report("the target is catching up");
    false
}

/// While writers are held: waits for the target to have everything, but not for long.
pub fn catches_up(group: &Group, source: &Endpoint, target: &Endpoint) -> bool {
    let beat = send_beat(source, group);
    wait::poll(Some(STEP), || has_arrived(&beat, target, group))
}
