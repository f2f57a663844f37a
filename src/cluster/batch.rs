//! How many shards one transaction takes on.

use std::time::{Duration, Instant};

use shardid_pg::spi;

const MOST_SHARDS: usize = 250;
/// The batch holds its tables' locks for about this long.
const LONGEST: Duration = Duration::from_secs(1);

/// Works on as many of the first shards as time and the lock table allow, and says how many.
pub fn run<T: Copy>(shards: &[T], mut work: impl FnMut(T)) -> usize {
    let Some((first, rest)) = shards.split_first() else { return 0 };
    let (start, locks_before) = (Instant::now(), locks_held());
    work(*first);
    let locks_each = (locks_held() - locks_before).max(1);
    let room = ((lock_table_size() / 4 / locks_each) as usize).clamp(1, MOST_SHARDS);
    let others = rest.iter().take(room - 1).take_while(|_| start.elapsed() < LONGEST);
    1 + others.map(|shard| work(*shard)).count()
}

fn locks_held() -> i64 {
    spi::value("SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid()", &[]).expect("a number")
}

fn lock_table_size() -> i64 {
    spi::value(
        "SELECT current_setting('max_locks_per_transaction')::bigint * current_setting('max_connections')::bigint",
        &[],
    )
    .expect("a number")
}
