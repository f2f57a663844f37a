//! Lookups through `Cluster`, and the rate of `Minter`. docs/rust.md explains each part.

mod lookups;
mod minting;

use shardid_client::Settings;
use shardid_harness::Database;

fn url(database: &Database) -> String {
    format!("postgres://postgres@127.0.0.1:{}/{}", database.port, database.name)
}

fn settings(database: &Database) -> Settings {
    Settings::from_url(&url(database)).expect("a valid URL")
}

/// `PARTS` picks some of them.
fn main() {
    let parts: [(&str, fn()); 4] = [
        ("minter", minting::measure),
        ("lookups", || lookups::beside_one_table(64)),
        ("many_shards", || lookups::beside_one_table(2000)),
        ("citus", lookups::beside_citus),
    ];
    let wanted = std::env::var("PARTS").unwrap_or_default();
    for (name, measure) in parts {
        if wanted.is_empty() || wanted.split_whitespace().any(|it| it == name) {
            measure();
        }
    }
}
