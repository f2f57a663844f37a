//! Running SQL in this database, on plans that are made once and kept.

use shardid_pg::BackendLocal;
use shardid_pg::plan::PlanCache;
use shardid_pg::row::FromRow;
use shardid_pg::value::Value;

/// A statement has a plan for each shard, and every connection pays for those that it keeps.
static PLANS: BackendLocal<PlanCache> = BackendLocal::new(PlanCache::with_capacity(512));
/// Only the few connections that deliver pay for these, so they have room for more shards.
static DELIVERY_PLANS: BackendLocal<PlanCache> = BackendLocal::new(PlanCache::with_capacity(2048));

pub fn rows<R: FromRow>(sql: &str, parameters: &[Value]) -> Vec<R> {
    PLANS.query(sql, parameters)
}

pub fn delivery_rows<R: FromRow>(sql: &str, parameters: &[Value]) -> Vec<R> {
    DELIVERY_PLANS.query(sql, parameters)
}

/// The row of a query that always has one.
pub fn row<R: FromRow>(sql: &str, parameters: &[Value]) -> R {
    shardid_pg::row::only(rows(sql, parameters))
}

/// For a statement that returns one column at most, which does not matter.
pub fn run(sql: &str, parameters: &[Value]) {
    rows::<()>(sql, parameters);
}
