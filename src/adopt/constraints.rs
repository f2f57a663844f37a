//! Whether a table, with its partitions and children, would take a row that has a new ID.

use pgrx::pg_sys::Oid;
use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::spi;

use super::key::Key;

/// The checks that look at the key alone.
const CHECKS: &str = "
    SELECT quote_ident(conname) AS name, pg_get_expr(conbin, conrelid) AS condition
    FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND conkey = ARRAY[attnum]
    WHERE conrelid = $1 AND contype = 'c' AND attname = $2";

/// Whether the key's value alone decides a row's partition, other than by hash.
const IS_SPLIT_BY_KEY: &str = "
    SELECT true FROM pg_partitioned_table JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0])
    WHERE partrelid = $1 AND partstrat <> 'h' AND partnatts = 1 AND attname = $2";

/// The range that holds the ID, or else the default partition. No list can hold the IDs to come.
const PARTITION_FOR_ID: &str = r"
    SELECT oid
    FROM pg_inherits JOIN pg_class ON oid = inhrelid, pg_get_expr(relpartbound, oid) AS bound,
         regexp_match(replace(replace(bound, 'MINVALUE', '-Infinity'), 'MAXVALUE', 'Infinity'),
                      $$FROM \('?([^')]+)'?\) TO \('?([^')]+)$$) AS range
    WHERE inhparent = $1 AND (bound = 'DEFAULT' OR range[1]::numeric <= $2 AND $2 < range[2]::numeric)
    ORDER BY bound = 'DEFAULT' LIMIT 1";

/// Raises if a row could be turned away for having this ID.
pub fn require_room(key: &Key, id: i64) {
    let mut tables = vec![key.table.oid];
    while let Some(table) = tables.pop() {
        require_checks_pass(key, table, id);
        tables.extend(children_reached(key, table, id));
    }
}

fn require_checks_pass(key: &Key, table: Oid, id: i64) {
    let read = |row: &spi::Row| (row.text("name"), row.text("condition"));
    for (name, condition) in spi::select(CHECKS, &[table.into(), key.column.as_str().into()], read)
    {
        let probe =
            format!("SELECT {condition} FROM (SELECT $1 AS {}) AS probe", key.quoted_column());
        if spi::value(&probe, &[id.into()]) == Some(false) {
            refuse(key, &format!("constraint {name}"), table, id);
        }
    }
}

fn children_reached(key: &Key, table: Oid, id: i64) -> Vec<Oid> {
    let query = "SELECT inhrelid FROM pg_inherits WHERE inhparent = $1";
    let children = spi::select(query, &[table.into()], |row| row.get("inhrelid"));
    if children.is_empty()
        || !spi::holds(IS_SPLIT_BY_KEY, &[table.into(), key.column.as_str().into()])
    {
        return children;
    }
    let partition = spi::value(PARTITION_FOR_ID, &[table.into(), id.into()]);
    vec![partition.unwrap_or_else(|| refuse(key, "every partition", table, id))]
}

fn refuse(key: &Key, rule: &str, table: Oid, id: i64) -> ! {
    let table = spi::text("SELECT $1::regclass::text", &[table.into()]).expect("a name");
    Error::new(
        WRONG_STATE,
        format!(
            "cannot adopt {}: {rule} of {table} would refuse a new ID such as {id}",
            key.name()
        ),
    )
    .hint("Make room for IDs from id_floor(now()) upwards, then adopt the table.")
    .raise()
}
