use pgrx::Uuid;
use pgrx::datum::{Interval, TimestampWithTimeZone as Timestamp};
use pgrx::prelude::*;
use shardid_pg::error::{Error, TIME_OUT_OF_RANGE, required};

use super::arguments::{duration_ms, filled_text, invalid, text, within};
use crate::pg::clock;
use crate::pg::record::Record;
use crate::{layouts, leases, time};

/// Sonyflake's 16 bits, the widest node field of a built-in layout.
const MAX_POOL_SIZE: i64 = 1 << 16;
/// Ten years.
const MAX_DURATION_MS: i64 = 3653 * 24 * 3600 * 1000;

/// What release 0.1.0's declaration calls.
#[pg_extern(sql = false)]
fn create_node_pool(name: Option<&[u8]>, size: Option<i64>, quarantine: Option<Interval>) {
    create_node_pool_in(name, size, quarantine, None, Some(0));
}

#[pg_extern(sql = false)]
fn create_node_pool_in(
    name: Option<&[u8]>,
    size: Option<i64>,
    quarantine: Option<Interval>,
    layout: Option<&[u8]>,
    first_node: Option<i64>,
) {
    let name = filled_text(name, "name").to_lowercase();
    let layout = layout.map(|layout| text(Some(layout), "layout"));
    let first = required(first_node, "first_node");
    if layout.is_none() && first != 0 {
        invalid(format!("first_node {first} needs a layout"))
            .hint("Name the one that the holders mint in, as in: layout => 'default'.")
            .raise();
    }
    let room = layout.as_ref().map_or(MAX_POOL_SIZE, |it| layouts::named(it).max_node() + 1);
    let size = within(required(size, "size"), 1..=room.min(MAX_POOL_SIZE), "size");
    let first = within(first, 0..=room - size, "first_node");
    let quarantine_ms = duration_ms(quarantine, 0..=MAX_DURATION_MS, "quarantine");
    leases::pools::create(&name, first..=first + size - 1, quarantine_ms, layout.as_deref());
}

#[pg_extern(sql = false)]
fn lease_node(pool: Option<&[u8]>, holder: Option<&[u8]>, ttl: Option<Interval>) -> Record {
    let pool = filled_text(pool, "pool").to_lowercase();
    let lease = leases::lease(&pool, &filled_text(holder, "holder"), ttl_ms(ttl));
    Record::new([
        lease.node.into(),
        lease.token.into(),
        time::timestamp(lease.expires_ms).into(),
        time::timestamp(lease.not_before_ms).into(),
    ])
}

#[pg_extern(sql = false)]
fn renew_lease(token: Option<Uuid>, ttl: Option<Interval>) -> Timestamp {
    time::timestamp(leases::renew(required(token, "token"), ttl_ms(ttl)))
}

#[pg_extern(sql = false)]
fn release_lease(token: Option<Uuid>, last_used: Option<Timestamp>) {
    let is_absurd =
        |at: &Timestamp| !at.is_finite() || time::unix_ms(*at) > clock::unix_ms() + MAX_DURATION_MS;
    if let Some(at) = last_used.filter(is_absurd) {
        Error::new(TIME_OUT_OF_RANGE, format!("last_used {at} is out of range"))
            .detail(
                "It must be finite and at most ten years ahead, since the number rests until then.",
            )
            .hint("Give the time of the last ID made under the lease, or leave it out.")
            .raise();
    }
    leases::release(required(token, "token"), last_used.map(time::unix_ms));
}

fn ttl_ms(ttl: Option<Interval>) -> i64 {
    duration_ms(ttl, 1..=MAX_DURATION_MS, "ttl")
}
