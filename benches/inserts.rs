//! One-row inserts under pgbench, beside `bigserial`.

use shardid_harness::{Server, output_of};

/// The two kinds of key column.
pub const KEYS: [&str; 2] = ["bigserial", "bigint DEFAULT next_id()"];

/// Rows a second, when each of two clients runs a prepared script `count` times.
pub fn one_row_rate(server: &Server, script: &str, count: u32) -> f64 {
    let file = server.home().join("insert.sql");
    std::fs::write(&file, script).expect("the script is written");
    let mut pgbench = server.client("pgbench");
    // Waiting for the disk would hide any difference between the two.
    pgbench.env("PGOPTIONS", "-c synchronous_commit=off");
    pgbench.args(["-n", "-M", "prepared", "-c", "2", "-t", &count.to_string(), "-f"]).arg(file);
    let printed = output_of(&mut pgbench);
    let rate = printed
        .lines()
        .find_map(|line| line.strip_prefix("tps = ")?.split(' ').next()?.parse().ok());
    rate.expect("pgbench reports its rate")
}
