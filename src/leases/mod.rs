//! Node numbers lent to generators outside the database.
//!
//! Each number is a row, and its row lock is what makes one holder. The functions run with
//! their caller's rights, so the right to lease is `UPDATE` on that table.

pub mod pools;

use std::ffi::CStr;

use pgrx::Uuid;
use pgrx::datum::{DatumWithOid, Interval};
use shardid_core::lease::Term;
use shardid_pg::error::{Error, NOT_PERMITTED, UNKNOWN_OBJECT, WRONG_STATE};
use shardid_pg::spi::{self, quote_literal};
use shardid_pg::{context, session, wait};

use crate::pg::{clock, relation};
use crate::{catalog, time};

pub struct Lease {
    pub node: i32,
    pub token: Uuid,
    pub expires_ms: i64,
    pub not_before_ms: i64,
}

/// Takes a number that was never used, or else the one that has rested longest.
pub fn lease(pool_name: &str, holder: &str, ttl_ms: i64) -> Lease {
    begin(c"lease_node()");
    let pool = Pool::named(pool_name);
    let now_ms = clock::unix_ms();
    let number = Number::lock(
        "pool = $1 AND (rests_until IS NULL OR rests_until <= $2)
         ORDER BY rests_until NULLS FIRST, node LIMIT 1 FOR UPDATE OF pool_nodes SKIP LOCKED",
        &[pool_name.into(), time::timestamp(now_ms).into()],
    );
    let number = number.unwrap_or_else(|| used_up(pool_name, pool.size));

    let not_before_ms = number.term.map_or(now_ms, Term::successor_not_before_ms);
    // At most a millisecond, and then the lease can be used at once.
    wait::sleep_micros((not_before_ms * 1000 - clock::unix_micros()).min(1000));
    let term = Term::begin(now_ms.max(not_before_ms), ttl_ms, pool.quarantine_ms);
    let token = spi::value("SELECT gen_random_uuid()", &[]).expect("a UUID");
    number.store(term, Some(token), Some(holder));
    Lease { node: number.node, token, expires_ms: term.ends_ms, not_before_ms }
}

/// Returns the new expiry.
pub fn renew(token: Uuid, ttl_ms: i64) -> i64 {
    begin(c"renew_lease()");
    let (number, term) = Number::held_with(token);
    let renewed = term.renew(clock::unix_ms(), ttl_ms, number.quarantine_ms).unwrap_or_else(|| {
        let (node, end) = (number.node, time::describe(term.ends_ms));
        stale(format!("the lease of node {node} expired at {end}"))
    });
    number.store(renewed, Some(token), None);
    renewed.ends_ms
}

/// An expired lease can be released too until its number is taken, so that a late last use counts.
pub fn release(token: Uuid, last_used_ms: Option<i64>) {
    begin(c"release_lease()");
    let (number, term) = Number::held_with(token);
    number.store(term.release(clock::unix_ms(), last_used_ms, number.quarantine_ms), None, None);
}

fn begin(function: &CStr) {
    if !relation::may_update(session::user(), catalog::table(c"pool_nodes")) {
        let role = spi::quote_identifier(session::user_name());
        Error::new(
            NOT_PERMITTED,
            format!("permission denied to lease node numbers as role {role}"),
        )
        .hint(format!(
            "As the extension's owner, run: GRANT UPDATE ON shardid.pool_nodes TO {role};"
        ))
        .raise();
    }
    context::require_writable(function);
    // A lease that a crash forgot would be given out twice.
    shardid_pg::settings::commit_synchronously();
    spi::use_fresh_snapshots();
}

struct Pool {
    size: i64,
    quarantine_ms: i64,
}

impl Pool {
    fn named(name: &str) -> Self {
        let query = "SELECT size::bigint, quarantine FROM shardid.node_pools WHERE name = $1";
        let read =
            |row: &spi::Row| Self { size: row.get("size"), quarantine_ms: quarantine_ms(row) };
        spi::select(query, &[name.into()], read).pop().unwrap_or_else(|| {
            Error::new(UNKNOWN_OBJECT, format!("node pool \"{name}\" does not exist"))
                .hint(format!(
                    "Create it, as in: SELECT shardid.create_node_pool({}, 1024, layout => 'default', first_node => 4096);",
                    quote_literal(name)
                ))
                .raise()
        })
    }
}

struct Number {
    pool: String,
    node: i32,
    /// `None` if it has never been leased.
    term: Option<Term>,
    quarantine_ms: i64,
}

impl Number {
    /// `selection` follows `WHERE`, and locks one row at most.
    fn lock(selection: &str, parameters: &[DatumWithOid]) -> Option<Self> {
        let query = format!(
            "SELECT pool, node, renewed_at, ends_at, rests_until, quarantine
             FROM shardid.pool_nodes JOIN shardid.node_pools ON name = pool WHERE {selection}"
        );
        let read = |row: &spi::Row| Self {
            pool: row.text("pool"),
            node: row.get("node"),
            term: row.nullable("ends_at").map(|ends_at| Term {
                renewed_ms: time::unix_ms(row.get("renewed_at")),
                ends_ms: time::unix_ms(ends_at),
                rests_until_ms: time::unix_ms(row.get("rests_until")),
            }),
            quarantine_ms: quarantine_ms(row),
        };
        spi::select(&query, parameters, read).pop()
    }

    fn store(&self, term: Term, token: Option<Uuid>, new_holder: Option<&str>) {
        spi::run(
            "UPDATE shardid.pool_nodes
             SET token_hash = sha256(uuid_send($3)), holder = coalesce($4, holder),
                 renewed_at = $5, ends_at = $6, rests_until = $7
             WHERE pool = $1 AND node = $2",
            &[
                self.pool.as_str().into(),
                self.node.into(),
                token.into(),
                new_holder.into(),
                time::timestamp(term.renewed_ms).into(),
                time::timestamp(term.ends_ms).into(),
                time::timestamp(term.rests_until_ms).into(),
            ],
        );
    }

    fn held_with(token: Uuid) -> (Self, Term) {
        Self::lock("token_hash = sha256(uuid_send($1)) FOR UPDATE OF pool_nodes", &[token.into()])
            .and_then(|number| number.term.map(|term| (number, term)))
            .unwrap_or_else(|| stale("no lease has this token".into()))
    }
}

fn quarantine_ms(row: &spi::Row) -> i64 {
    (row.get::<Interval>("quarantine").as_micros() / 1000) as i64
}

fn stale(problem: String) -> ! {
    Error::new(UNKNOWN_OBJECT, problem)
        .detail("A token ends when its lease expires or is released.")
        .hint("Stop using the node number, and take a new lease with shardid.lease_node().")
        .raise()
}

fn used_up(pool: &str, size: i64) -> ! {
    let soonest = spi::value(
        "SELECT min(rests_until) FROM shardid.pool_nodes WHERE pool = $1 AND rests_until > clock_timestamp()",
        &[pool.into()],
    );
    let outlook = soonest.map_or(String::new(), |at| {
        format!(" Unless it is renewed, one is free at {}.", time::describe(time::unix_ms(at)))
    });
    Error::new(WRONG_STATE, format!("node pool \"{pool}\" is used up"))
        .detail(format!("Each of its {size} numbers is held or resting.{outlook}"))
        .hint("See who has them: SELECT * FROM shardid.node_leases;")
        .raise()
}
