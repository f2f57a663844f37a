//! Where rows and node numbers go, and giving another database the same arrangement.

mod keys;
mod minting;
mod skew;

const FINDINGS: &str = "SELECT severity, subject, problem FROM shardid.doctor()";

/// A user's own ID is minted, and so are those of the user's photos.
const TABLES: &str = "CALL shardid.migrate('tables', $$
    CREATE TABLE users (id bigint PRIMARY KEY);
    CREATE TABLE photos (id bigint PRIMARY KEY, user_id bigint NOT NULL) $$)";
