//! Foreign data wrapper `shardid`: `postgres_fdw`, except that a copy of the database cannot connect.
//!
//! A foreign server is handed to it with its first router partition, be that new or restored from
//! a dump of 0.1.0. PostgreSQL has no command for that, so its two rows in the catalog are updated.

use std::cell::RefCell;

use pgrx::pg_sys::Oid;
use shardid_core::server::{LOOPBACK, ServerName};
use shardid_pg::error::Error;
use shardid_pg::plan::PlanCache;
use shardid_pg::{BackendLocal, context, session, spi};

use super::{loopback, require_own};
use crate::catalog::routers::PARTS_SCHEMA;
use crate::pg::fdw::ForeignServer;
use crate::pg::invalidation::{self, Generation};
use crate::rights;

const OURS: &str = "shardid";
const STOCK: &str = "postgres_fdw";

/// Runs for each partition of each query, so what has passed is remembered for a generation.
pub fn check(server: Oid) -> Result<(), Error> {
    static PASSED: BackendLocal<RefCell<Vec<(Generation, Oid)>>> =
        BackendLocal::new(RefCell::new(Vec::new()));
    let generation = invalidation::generation();
    if PASSED.borrow().contains(&(generation, server)) {
        return Ok(());
    }
    match ForeignServer::read(server).name {
        name if name == LOOPBACK => loopback::require_own()?,
        name => require_own(&ServerName::new(name))?,
    }
    PASSED.borrow_mut().retain(|(passed_in, _)| *passed_in == generation);
    PASSED.borrow_mut().push((generation, server));
    Ok(())
}

/// After any role's `CREATE FOREIGN TABLE`.
pub fn wrap_servers_of_new_partitions() {
    // The aggregate leaves one index to use, whatever the statistics say.
    const NEW: &str = "
        SELECT srvname::text FROM pg_foreign_server JOIN pg_foreign_data_wrapper AS wrapper ON wrapper.oid = srvfdw
        WHERE fdwname::text = $2 AND pg_foreign_server.oid = ANY (ARRAY(
            SELECT (SELECT max(refobjid) FILTER (WHERE refclassid = 'pg_foreign_server'::regclass)
                    FROM pg_depend WHERE (classid, objid) = (command.classid, command.objid))
            FROM pg_event_trigger_ddl_commands() AS command WHERE schema_name = $1))";
    static PLANS: BackendLocal<PlanCache> = BackendLocal::new(PlanCache::new());
    for name in PLANS.query::<String>(NEW, &[PARTS_SCHEMA.into(), STOCK.into()]) {
        let (user, owner) = (session::user(), ForeignServer::named(&name).owner);
        if rights::is_administrator(user) || session::has_rights_of(user, owner) {
            hand_over(&name, STOCK, OURS);
        }
    }
}

/// For the update from 0.1.0.
pub fn wrap_servers_of_all_partitions() {
    const ALL: &str = "
        SELECT DISTINCT srvname::text FROM pg_foreign_server JOIN pg_foreign_table ON ftserver = pg_foreign_server.oid
        JOIN pg_class ON pg_class.oid = ftrelid WHERE relnamespace = to_regnamespace($1)";
    for name in spi::select(ALL, &[PARTS_SCHEMA.into()], |row| row.text("srvname")) {
        hand_over(&name, STOCK, OURS);
    }
}

/// Gives a server that leaves the cluster back to `postgres_fdw`.
pub fn unwrap(server: &ServerName) {
    hand_over(server.foreign_server(), OURS, STOCK);
}

fn hand_over(server: &str, from: &str, to: &str) {
    const HAND_OVER: &str = "
        WITH changed AS (
            UPDATE pg_foreign_server AS server SET srvfdw = later.oid
            FROM pg_foreign_data_wrapper AS earlier, pg_foreign_data_wrapper AS later
            WHERE (srvname::text, earlier.fdwname::text, later.fdwname::text) = ($1, $2, $3) AND srvfdw = earlier.oid
            RETURNING server.oid, srvfdw)
        UPDATE pg_depend SET refobjid = srvfdw FROM changed
        WHERE classid = 'pg_foreign_server'::regclass AND objid = changed.oid
          AND refclassid = 'pg_foreign_data_wrapper'::regclass";
    // Only a superuser can own a wrapper. There is none before the update from 0.1.0.
    let owner = "SELECT fdwowner FROM pg_foreign_data_wrapper WHERE fdwname::text = $1";
    if let Some(superuser) = spi::value(owner, &[OURS.into()]) {
        context::confined_to(superuser, || {
            spi::run(HAND_OVER, &[server, from, to].map(Into::into))
        });
    }
}
