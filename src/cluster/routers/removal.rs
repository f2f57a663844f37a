//! Dropping a router. One `DROP TABLE` would take three or more locks for each partition.

use pgrx::PgSqlErrorCode::ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST;
use shardid_pg::error::Error;
use shardid_pg::spi;

use super::route_check;
use crate::catalog::routers::PARTS_SCHEMA;
use crate::catalog::{Router, map};
use crate::cluster::rpc::Connection;
use crate::cluster::{batch, lock_retry};

/// One step of `drop_router`. Says whether more remains.
pub fn step(name: &str) -> bool {
    let router = Router::named(name);
    if router.exists() {
        dismantle(&router);
        return true;
    }
    map::owners()
        .iter()
        .for_each(|server| route_check::remove(&Connection::separate(server), &router));
    forget(&router);
    false
}

/// Takes a router out of service, or else drops a batch of its partitions, or else its table.
/// Says whether the table is still there.
pub(super) fn dismantle(router: &Router) -> bool {
    let parent = router.parent();
    let run = |sql: &str| lock_retry::here(&parent, || spi::run(sql, &[]));
    if router.is_ready {
        run(&format!("ALTER TABLE {parent} SET SCHEMA {PARTS_SCHEMA}"));
        let router = router.set_ready(false);
        require_no_dependents(&router);
        return true;
    }
    let partitions: Vec<String> = spi::select(
        "SELECT inhrelid::regclass::text AS name FROM pg_inherits WHERE inhparent = $1::regclass",
        &[parent.as_str().into()],
        |row| row.text("name"),
    );
    if partitions.is_empty() {
        run(&format!("DROP TABLE {parent}"));
        return false;
    }
    batch::run(&Vec::from_iter(&partitions), |name| run(&format!("DROP FOREIGN TABLE {name}")));
    true
}

pub(super) fn forget(router: &Router) {
    spi::run("DELETE FROM shardid.routers WHERE name = $1", &[router.name.as_str().into()]);
}

/// A view would go on reading the partitions that are left.
fn require_no_dependents(router: &Router) {
    const DEPENDENTS: &str = "
        SELECT pg_describe_object(classid, objid, 0) FROM pg_depend d, pg_class t
        WHERE t.oid = $1::regclass AND deptype = 'n'
          AND (refclassid, refobjid) IN ((t.tableoid, t.oid), ('pg_type'::regclass::oid, reltype))
          AND NOT EXISTS (SELECT FROM pg_depend own WHERE own.deptype IN ('a', 'i')
                          AND (own.classid, own.objid, own.refobjid) = (d.classid, d.objid, t.oid))";
    if let Some(dependent) = spi::text(DEPENDENTS, &[router.parent().into()]) {
        Error::new(
            ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST,
            format!("cannot drop router \"{}\": {dependent} depends on it", router.name),
        )
        .hint("Drop that first, and repeat the call.")
        .raise();
    }
}
