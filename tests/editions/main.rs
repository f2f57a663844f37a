//! What needs both editions on one server.

mod conversion;
mod decoding;

use shardid_harness::{Edition, TestDatabase};

#[test]
fn the_plain_edition_is_refused_beside_the_extension() {
    let database = TestDatabase::create();
    database
        .connect()
        .fails(&Edition::Plain.installer(), "42710")
        .mentions("has the shardid extension");
}
