use std::thread;

use shardid_harness::{Connection, Server, output_of};

/// Dumps database `postgres` and restores it, in parallel, as database `copy`.
pub fn restored_copy(server: &Server) -> Connection {
    restored_part(server, &[])
}

/// The same, with more options for `pg_dump`.
pub fn restored_part(server: &Server, options: &[&str]) -> Connection {
    let dump = server.home().join("dump");
    output_of(server.client("pg_dump").args(options).args(["-Fc", "-f"]).arg(&dump));
    server.connect().run("CREATE DATABASE copy");
    output_of(
        server.client("pg_restore").args(["--exit-on-error", "-j2", "-d", "copy"]).arg(&dump),
    );
    server.connect_as("postgres", "copy")
}

/// Creates a role with no privileges, and connects as it.
pub fn ordinary_role(server: &Server) -> Connection {
    server.connect().run("CREATE ROLE app LOGIN");
    server.connect_as("app", "postgres")
}

/// Runs `work` on `count` connections at once, giving each its number.
pub fn at_once<T: Send>(
    server: &Server,
    count: usize,
    work: impl Fn(usize, &mut Connection) -> T + Sync,
) -> Vec<T> {
    let (start, work) = (&std::sync::Barrier::new(count), &work);
    thread::scope(|scope| {
        let spawn = |number| {
            let mut db = server.connect();
            scope.spawn(move || {
                start.wait();
                work(number, &mut db)
            })
        };
        let threads: Vec<_> = (0..count).map(spawn).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// Makes even a tiny scan run in workers alone.
pub const FORCE_WORKERS: &str = "
    SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0;
    SET parallel_leader_participation = off";

#[track_caller]
pub fn assert_runs_in_workers(db: &mut Connection, query: &str) {
    let plan = db.text(&format!("EXPLAIN ANALYZE {query}"));
    assert!(plan.contains("Workers Launched") && !plan.contains("Launched: 0"), "{plan}");
}
