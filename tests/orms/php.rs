use shardid_harness::{Database, TestDatabase, manual, output_of};

use crate::project::{Project, assert_printed_its_row};

const PAGE: &str = "docs/clients/php.md";

fn php(project: &Project, script: &str) -> String {
    output_of(project.command("/usr/bin/php").args(["-d", "zend.assertions=1", script]))
}

fn doctrine(database: &Database) -> Project {
    Project::new(database, PAGE, "Doctrine", "tests/orms/doctrine")
}

/// Doctrine with one of its own strategies in place of the recipe's generator.
fn doctrine_with(database: &Database, strategy: &str) -> Project {
    let project = doctrine(database);
    project.edit("src/Photo.php", "CUSTOM", strategy);
    database.connect().run("CREATE TABLE photos (id serial PRIMARY KEY, caption text NOT NULL)");
    project
}

#[test]
fn pdo_gives_the_id_and_not_another_tables_key() {
    let database = TestDatabase::create().with_roles();
    manual::run_page(&database, PAGE);
    database.connect().run("GRANT SELECT, INSERT ON photos TO PUBLIC");
    let project = Project::new(&database, PAGE, "PDO", "tests/orms/pdo").run_by_owner();
    assert_printed_its_row(&database, "photos", &php(&project, "usage.php"));
}

#[test]
fn doctrine_creates_its_table_and_finds_rows_by_their_ids() {
    let database = TestDatabase::create();
    let project = doctrine(&database);
    manual::run_script(&database, &php(&project, "diff.php"));
    assert_printed_its_row(&database, "photos", &php(&project, "usage.php"));
    database.connect().run("INSERT INTO photos (caption) VALUES ('By the default')");
    assert_eq!(php(&project, "diff.php"), "");
}

#[test]
fn doctrine_drops_the_shards_sequences_unless_it_has_the_filter() {
    let database = TestDatabase::create();
    manual::run_page(&database, PAGE);
    database.connect().run(
        "ALTER TABLE photos ALTER caption SET NOT NULL;
         SELECT shardid.create_shard(5);
         CREATE TABLE shard_0005.likes (id bigint DEFAULT next_id(5))",
    );
    let project = doctrine(&database);
    assert_eq!(php(&project, "diff.php"), "");

    project.write("config/schema_filter.php", "");
    let diff = php(&project, "diff.php");
    for harm in ["DROP SEQUENCE shard_0005.id_seq", "DROP TABLE shard_0005.likes"] {
        assert!(diff.contains(harm), "{diff}");
    }
}

const CAPTIONS: &str = "SELECT caption, id > 2 ^ 53 FROM photos ORDER BY id";

#[test]
fn doctrines_identity_strategy_fails_after_adopt_and_overwrites_no_row() {
    let database = TestDatabase::create();
    let output = php(&doctrine_with(&database, "IDENTITY"), "adoption.php");
    assert_eq!(database.connect().text(CAPTIONS), "Before|f");
    assert!(output.contains("currval"), "{output}");
}

#[test]
fn doctrines_default_strategy_keeps_to_the_old_sequence_after_adopt() {
    let database = TestDatabase::create();
    assert_eq!(php(&doctrine_with(&database, "AUTO"), "adoption.php"), "");
    assert_eq!(database.connect().text(CAPTIONS), "Before|f\nEdited|f");
}

#[test]
fn the_generator_works_across_adopt() {
    let database = TestDatabase::create();
    database.connect().run("CREATE TABLE photos (id bigserial PRIMARY KEY, caption text NOT NULL)");
    assert_eq!(php(&doctrine(&database), "adoption.php"), "");
    assert_eq!(database.connect().text(CAPTIONS), "Before|t\nEdited|t");
}
