//! The manual's recipes for SQL, Python and JavaScript, run as they are printed.

mod direct;
mod javascript;
mod project;
mod python;
mod sql;

use std::path::PathBuf;

/// A path among the libraries that setup.sh installs.
fn installed(path: &str) -> PathBuf {
    let clients = std::env::var_os("SHARDID_CLIENTS");
    PathBuf::from(clients.expect("SHARDID_CLIENTS is unset: run this through make")).join(path)
}
