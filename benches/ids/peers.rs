//! The other generators that this server can offer.

use shardid_harness::{Builder, Connection, output_of};

/// A name, and an expression that mints one value.
pub type Peer = (&'static str, &'static str);

/// Instagram's formula: the clock, the shard, and a sequence modulo 1024.
const FORMULA: &str = "
    CREATE SEQUENCE formula_seq;
    CREATE FUNCTION formula_id() RETURNS bigint LANGUAGE plpgsql AS $$
    DECLARE
        counter bigint := nextval('formula_seq') % 1024;
        elapsed bigint := floor(extract(epoch FROM clock_timestamp()) * 1000) - 1704067200000;
    BEGIN
        RETURN (elapsed << 23) | (5 << 10) | counter;
    END $$";

pub fn preload(server: Builder) -> Builder {
    let pg_config = std::path::Path::new(&std::env::var_os("SHARDID_BINDIR").unwrap_or_default())
        .join("pg_config");
    let libraries = output_of(std::process::Command::new(pg_config).arg("--pkglibdir"));
    let has_snowid = std::path::Path::new(libraries.trim()).join("pg_snowid.so").exists();
    let server = server.set("snowflake.node = 1");
    if has_snowid { server.set("shared_preload_libraries = 'pg_snowid'") } else { server }
}

pub fn install(db: &mut Connection) -> Vec<Peer> {
    db.run(FORMULA);
    let mut peers = vec![
        ("gen_random_uuid", "gen_random_uuid()"),
        ("Instagram's formula in PL/pgSQL", "formula_id()"),
    ];
    if db.value("SELECT to_regprocedure('uuidv7()') IS NOT NULL") {
        peers.push(("uuidv7", "uuidv7()"));
    }
    for (extension, setup, peer) in [
        (
            "snowflake",
            "CREATE SEQUENCE snowflake_seq",
            ("pgEdge snowflake", "snowflake.nextval('snowflake_seq')"),
        ),
        (
            "pg_snowid",
            "SELECT snowid_set_node(1::smallint)",
            ("pg_snowid", "snowid_generate_int(1)"),
        ),
    ] {
        if db.value(&format!(
            "SELECT EXISTS (SELECT FROM pg_available_extensions WHERE name = '{extension}')"
        )) {
            db.run(&format!("CREATE EXTENSION {extension}; {setup}"));
            peers.push(peer);
        }
    }
    peers
}
