//! Sharing the key for public codes. Everyone can read a function's body, so the key goes in a reference table.

use shardid_pg::{plan, row, spi};

use crate::catalog::citus;

const PREFIX: &str = "citus_key_";

/// The table that should have the key. Its name changes with the key, so that workers forget the old one.
///
/// There is none until Citus has a node: a first reference table would register the coordinator as
/// `localhost`, after which Citus takes no worker of another machine.
pub fn table_name(salt: &str) -> Option<String> {
    const NAME: &str = "
        SELECT $1 || left(encode(sha256(convert_to(key || $2, 'UTF8')), 'hex'), 8) FROM shardid.public_id_key";
    plan::query(NAME, &[PREFIX.into(), salt.into()]).pop().filter(|_| citus::has_nodes())
}

/// Makes `name` the one reference table with a key.
pub fn share(name: Option<&str>) {
    const SHARED: &str = "
        SELECT relname FROM pg_dist_partition JOIN pg_class ON oid = logicalrelid
        WHERE relnamespace = 'shardid'::regnamespace AND starts_with(relname, $1)";
    let shared: Vec<String> = plan::query(SHARED, &[PREFIX.into()]);
    for old in shared.iter().filter(|it| Some(it.as_str()) != name) {
        spi::run(&format!("DROP TABLE shardid.{}", spi::quote_identifier(old)), &[]);
    }
    if let Some(name) = name.filter(|name| !shared.iter().any(|it| it == name)) {
        create(&format!("shardid.{name}"));
    }
}

fn create(table: &str) {
    const GRANTEES: &str = "
        SELECT DISTINCT coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC')
        FROM pg_class, aclexplode(relacl) WHERE oid = $1::regclass AND grantee <> relowner";
    // A restored dump may have brought it as a plain table.
    if row::only(plan::query("SELECT to_regclass($1) IS NULL", &[table.into()])) {
        spi::run(&format!("CREATE TABLE {table} (key text PRIMARY KEY) USING heap"), &[]);
    }
    // Takes back whatever ALTER DEFAULT PRIVILEGES has given away.
    for role in plan::query::<String>(GRANTEES, &[table.into()]) {
        spi::run(&format!("REVOKE ALL ON {table} FROM {role}"), &[]);
    }
    spi::run(
        &format!(
            "GRANT SELECT ON {table} TO pg_database_owner;
             COMMENT ON TABLE {table} IS 'Internal: the key for public codes, for Citus to copy to its workers';
             SELECT create_reference_table('{table}')"
        ),
        &[],
    );
    spi::run(
        &format!(
            "INSERT INTO {table} SELECT key FROM shardid.public_id_key ON CONFLICT DO NOTHING"
        ),
        &[],
    );
}
