//! The extension's regression scripts give the same answers, messages and SQLSTATEs here.

use std::fs::{self, File};

use shardid_harness::manual::repository_path;
use shardid_harness::{Edition, TestDatabase, output_of};

/// Without the plans, in which the plain edition's functions are inlined, or the padding of columns.
fn answers(printed: &str) -> Vec<String> {
    let mut is_plan = false;
    let lines = printed.lines().filter(|line| {
        is_plan = line.contains("QUERY PLAN") || (is_plan && !line.is_empty());
        !is_plan && !line.is_empty() && !line.starts_with("---")
    });
    lines.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

fn compare(name: &str) {
    let database = TestDatabase::with(Edition::Plain);
    let printed = database.home().join("printed");
    let script = File::open(repository_path(&format!("tests/regress/sql/{name}.sql"))).unwrap();
    let output = File::create(&printed).unwrap();
    let mut psql = database.client("psql");
    psql.args(["-Xaq", "-v", "SHOW_CONTEXT=never"]).stdin(script);
    output_of(psql.stdout(output.try_clone().unwrap()).stderr(output));

    let printed = fs::read_to_string(printed).unwrap().replace(&database.name, "regression");
    let printed =
        printed.replace("execute nextval() in a read-only", "execute next_id() in a read-only");
    let expected = repository_path(&format!("tests/regress/expected/{name}.out"));
    let (printed, expected) = (answers(&printed), answers(&fs::read_to_string(expected).unwrap()));
    for (printed, expected) in printed.iter().zip(&expected) {
        assert_eq!(printed, expected);
    }
    assert_eq!(printed.len(), expected.len());
}

#[test]
fn minting() {
    compare("minting");
}

#[test]
fn decoding() {
    compare("decoding");
}

#[test]
fn epoch() {
    compare("epoch");
}

#[test]
fn parallel() {
    compare("parallel");
}

#[test]
fn decoding_is_inlined_and_time_bounds_use_the_index() {
    let database = TestDatabase::with(Edition::Plain);
    let mut db = database.connect();
    db.run("CREATE TABLE t (id bigint PRIMARY KEY); SET enable_seqscan = off");
    let query = "SELECT id_time(id), id_time(id, '2020-01-01'), id_shard(id), id_sequence(id)
                 FROM t WHERE id BETWEEN id_floor(now()) AND id_ceil(now())";
    let plan = db.text(&format!("EXPLAIN VERBOSE {query}"));
    assert!(
        plan.contains("Index Cond") && !plan.contains("id_") && !plan.contains("shardid"),
        "{plan}"
    );
    db.force_parallel_workers();
    db.run("RESET enable_seqscan; INSERT INTO t SELECT next_ids(1000)");
    db.assert_runs_in_workers("SELECT decode_id(id), make_id(now(), 1, id & 7) FROM t");
}
