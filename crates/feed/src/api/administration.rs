use pgrx::AnyElement;
use pgrx::datum::Interval;
use pgrx::prelude::*;
use shardid_pg::context;
use shardid_pg::text::Text;

use super::arguments;
use crate::shards::Shards;
use crate::{backlog, setup, worker};

#[pg_trigger(sql = false)]
fn require_administrator<'a>(
    _trigger: &'a PgTrigger<'a>,
) -> Result<Option<PgHeapTuple<'a, AllocatedByPostgres>>, PgTriggerError> {
    setup::require_administrator("set up the feed");
    Ok(None)
}

#[pg_extern(sql = false)]
fn prepare_setup(user_kind: Option<AnyElement>) -> &'static str {
    setup::fix_user_kind(&arguments::word(user_kind, "user_kind"));
    setup::SHARD_SCRIPT
}

#[pg_extern(sql = false)]
fn start_worker() -> i32 {
    setup::require_administrator("start a feed worker");
    context::require_writable(c"feed.start_worker()");
    worker::start()
}

#[pg_extern(sql = false)]
fn stop_worker() -> i32 {
    setup::require_administrator("stop the feed's workers");
    worker::stop() as i32
}

#[pg_extern(sql = false)]
fn backlog_by_server() -> TableIterator<
    'static,
    (name!(server, Text), name!(events, Option<i64>), name!(age, Option<Interval>)),
> {
    TableIterator::new(Shards::with(backlog::by_server).into_iter().map(|(server, backlog)| {
        let (events, age) =
            backlog.map(|it| (it.events, Interval::from_micros(it.age_ms * 1000))).unzip();
        (Text(server.to_string()), events, age)
    }))
}
