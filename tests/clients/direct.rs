use shardid_harness::manual::{self, repository_path};
use shardid_harness::{Cluster, Database, Edition, TestDatabase, output_of};

use crate::installed;
use crate::project::Project;

const PAGE: &str = "docs/direct.md";

/// Makes the manual's shards and tables, and runs the page's examples on them.
fn project(database: &Database) -> Project {
    let tables = &manual::blocks("docs/migrations.md", "sql")[0];
    manual::run_script(database, &tables.replace(" CONCURRENTLY", ""));
    assert!(manual::run_page(database, PAGE).contains("(6 rows)"));
    let project = Project::new(database, PAGE, "Python", "tests/clients/direct");
    let printed = output_of(project.command(installed("python/bin/python")).arg("post.py"));
    assert!(printed.ends_with(", 'Sunrise')]\n"), "{printed}");
    project
}

#[test]
fn the_recipe_loses_and_doubles_no_write_while_shards_move() {
    let cluster = Cluster::start(1);
    let mut python = project(&cluster.coordinator).command(installed("python/bin/python"));
    let written = output_of(python.arg("load.py").arg(repository_path("tests/vectors.json")));
    let moved = "SELECT count(*) FROM (TABLE shard_0001.users UNION ALL TABLE shard_0004.users) AS users WHERE name = 'load'";
    assert_eq!(cluster.data[0].connect().text(moved), written.trim());
}

#[test]
fn the_recipe_runs_on_the_edition_in_sql() {
    project(&TestDatabase::with(Edition::Plain));
}
