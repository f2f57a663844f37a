//! No copy of a database reaches its original, and an original is never taken for a copy.

mod coordinators;
mod failovers;
mod restores;
mod single_servers;

use std::fs;
use std::process::Command;

use shardid_harness::{Cluster, Connection, Database, Server, manual, output_of};

const COUNT: &str = "SELECT count(*) FROM sharded.photos";

/// Two rows for each of four shards.
const FILL: &str =
    "INSERT INTO sharded.photos SELECT next_id_for(n), n FROM generate_series(0, 7) n";

fn filled(cluster: &Cluster, servers: &str) -> Connection {
    let mut db = crate::routed(cluster, 4, servers);
    db.run(FILL);
    db
}

fn named(server: &Database, name: &str) -> Database {
    let mut database = server.clone();
    database.name = name.into();
    database
}

/// Runs a command that needs a database to itself.
fn from_outside(server: &Database, command: &str) {
    named(server, "template1").connect().run(command);
}

/// Dumps `original` now, and restores it as a new database of `server`.
fn restored(original: &Database, server: &Database, name: &str) -> Database {
    let (dump, copy) = (original.home().join("dump"), named(server, name));
    from_outside(server, &format!("CREATE DATABASE {name}"));
    output_of(original.client("pg_dump").args(["-Fc", "-f"]).arg(&dump));
    output_of(copy.client("pg_restore").args(["--exit-on-error", "-j2", "-d", name]).arg(&dump));
    copy
}

fn from_template(original: &Database, name: &str) -> Database {
    from_outside(original, &format!("CREATE DATABASE {name} TEMPLATE {}", original.name));
    named(original, name)
}

/// Makes `spare` a base backup of `original`, and starts it on its own port.
fn start_base_backup(original: &Server, spare: &mut Server) {
    empty(spare);
    let mut backup = spare.server_program("pg_basebackup");
    backup.args(["-h", "127.0.0.1", "-U", "postgres", "-p", &original.port.to_string()]);
    output_of(backup.args(["-c", "fast", "--no-sync", "-D"]).arg(spare.data_directory()));
    spare.resume();
}

/// The same with the files of the stopped server.
fn start_copy_of_files(original: &mut Server, spare: &mut Server) {
    empty(spare);
    original.stop();
    output_of(
        Command::new("cp").arg("-a").args([original.data_directory(), spare.data_directory()]),
    );
    original.resume();
    spare.resume();
}

fn empty(server: &mut Server) {
    server.crash();
    fs::remove_dir_all(server.data_directory()).expect("the server has a data directory");
}

/// Runs one `sql` block of a page, with these servers in place of its `<host>.internal`.
fn run_example(database: &Database, page: &str, index: usize, hosts: &[(&str, &Database)]) {
    let mut script = manual::blocks(page, "sql").swap_remove(index);
    for (host, server) in hosts {
        script = script
            .replace(&format!("'{host}.internal', 5432"), &format!("'127.0.0.1', {}", server.port));
    }
    assert!(!script.contains(".internal"), "{script}");
    manual::run_script(database, &script);
}

/// How many clients have logged in to a server that has `log_connections` on.
fn logins(server: &Server) -> usize {
    server.log().matches("connection authorized").count()
}
