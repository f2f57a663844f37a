use shardid_harness::TestDatabase;
use shardid_harness::manual::run_page;

#[test]
fn the_readme_reaches_a_decoded_id() {
    let printed = run_page(&TestDatabase::create_bare(), "README.md");
    assert!(printed.contains("created_at") && printed.contains("shard_1341"), "{printed}");
}

#[test]
fn the_examples_of_the_manual_run() {
    for page in ["docs/reference.md", "docs/operations.md", "docs/clocks.md"] {
        run_page(&TestDatabase::create().with_roles(), page);
    }
}
