//! Changing the epoch, which is possible only until the first ID is minted.

use shardid_core::{id, layout};
use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::{context, plan, spi};

use super::status::LocalShard;
use super::{new_epoch, out_of_range};
use crate::catalog::nodes::Pool;
use crate::catalog::{self, Config, Placement, bindings};
use crate::pg::clock;
use crate::pg::relation::{self, Lock};
use crate::{rights, time};

pub fn set(epoch_ms: i64) {
    rights::require_administrator("set the epoch");
    context::require_writable(c"set_epoch()");
    let scale = id::timescale(epoch_ms);
    // Every bigint must decode, and read as unsigned it reaches twice the range.
    time::timestamp(epoch_ms + id::milliseconds(-1));

    // Waits for every transaction that may be minting its first ID, and keeps out new ones.
    relation::lock(catalog::table(catalog::CONFIG), Lock::Exclusive);
    let current_ms = Config::read().epoch_ms;
    if epoch_ms == current_ms {
        return;
    }
    if let Some(reason) = why_fixed() {
        Error::new(
            WRONG_STATE,
            format!(
                "cannot set the epoch to {}: it is fixed at {}",
                time::describe(epoch_ms),
                time::describe(current_ms)
            ),
        )
        .detail(reason)
        .hint("To decode IDs of another epoch, pass it: id_time(id, epoch).")
        .raise();
    }
    spi::run(
        "INSERT INTO shardid.config (epoch) VALUES ($1) ON CONFLICT (singleton) DO UPDATE SET epoch = $1",
        &[time::timestamp(epoch_ms).into()],
    );
    new_epoch::begin(Placement::all().into_iter().map(|row| row.shard));

    let now_ms = clock::unix_ms();
    if scale.unit_at(now_ms).is_none() {
        out_of_range("the clock's time", now_ms, scale)
            .hint("No ID can be minted while that is so.")
            .warn();
    }
}

fn why_fixed() -> Option<String> {
    if let Some(remote) = Placement::all().iter().find(|row| !row.is_local()) {
        return Some(format!("Server \"{}\" shares it.", remote.server));
    }
    if bindings::any_to(layout::DEFAULT) {
        return Some("shardid.next_id_in has minted IDs in the default layout.".into());
    }
    if let Some(pool) = Pool::all().iter().find(|pool| has_leased_in_default(pool)) {
        return Some(format!("Pool \"{}\" has leased a number in the default layout.", pool.name));
    }
    let mut shards = LocalShard::all().into_iter().chain([LocalShard::built_in()]);
    shards.find_map(|LocalShard { shard, sequence, last_tick, .. }| match (sequence, last_tick) {
        (None, _) => Some(format!("Shard {shard} has lost its sequence, and may have minted IDs.")),
        (_, Some(_)) => Some(format!("Shard {shard} has minted IDs.")),
        _ => None,
    })
}

/// Its holder mints on the epoch. The lock waits for those who are taking a lease.
fn has_leased_in_default(pool: &Pool) -> bool {
    const LEASED: &str =
        "SELECT true FROM shardid.pool_nodes WHERE pool = $1 AND renewed_at IS NOT NULL LIMIT 1";
    pool.layout.as_deref() == Some(layout::DEFAULT) && {
        relation::lock(catalog::table(c"pool_nodes"), Lock::ShareRowExclusive);
        !plan::query::<bool>(LEASED, &[(&pool.name).into()]).is_empty()
    }
}
