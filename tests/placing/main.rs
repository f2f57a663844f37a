//! Where rows and node numbers go, and giving another database the same arrangement.

mod keys;
mod minting;
mod pools;
mod replication;
mod setup_script;
mod skew;

const ARRANGEMENT: &str = "SELECT shardid.epoch(), (SELECT shard_count FROM shardid.config);
    SELECT shard, schema_name FROM shardid.status; SELECT * FROM shardid.layouts ORDER BY name";

const FINDINGS: &str = "SELECT severity, subject, problem FROM shardid.doctor()";

/// A user's own ID is minted, and so are those of the user's photos.
const TABLES: &str = "CALL shardid.migrate('tables', $$
    CREATE TABLE users (id bigint PRIMARY KEY);
    CREATE TABLE photos (id bigint PRIMARY KEY, user_id bigint NOT NULL) $$)";
