use std::{env, fs};

use shardid_harness::{Database, TestDatabase, manual, output_of};

use crate::project::{Project, assert_printed_its_row};

const INITIALIZER: &str = "config/initializers/shardid.rb";

fn rails_project(database: &Database) -> Project {
    Project::new(database, "docs/clients/ruby.md", "Rails", "tests/orms/rails")
}

/// Rails calls `psql` and `pg_dump`, which must be the server's own.
fn run(database: &Database, project: &Project, line: &[&str]) -> String {
    let path = format!("{}:{}", database.bindir().display(), env::var("PATH").unwrap());
    output_of(project.command(line[0]).args(&line[1..]).env("PATH", path))
}

#[test]
fn rails_migrates_and_reads_back_the_minted_id() {
    let database = TestDatabase::create_bare();
    let project = rails_project(&database);
    run(&database, &project, &["/usr/bin/rake", "db:migrate"]);
    let output = run(&database, &project, &["/usr/bin/ruby", "usage.rb"]);
    assert_printed_its_row(&database, "photos", &output);
}

#[test]
fn rails_dumps_an_adopted_table_as_it_does_a_new_one() {
    let database = TestDatabase::create();
    let project = rails_project(&database);
    database.connect().run("CREATE TABLE albums (id serial PRIMARY KEY)");
    database.connect().run("SELECT shardid.adopt('albums')");
    run(&database, &project, &["/usr/bin/rake", "db:migrate"]);
    let schema = project.read("db/schema.rb");
    for table in ["albums", "photos"] {
        let line = format!(r#"create_table "{table}", id: :bigint, default: -> {{ "next_id()" }}"#);
        assert!(schema.contains(&line), "{schema}");
    }
}

/// As an ordinary role, builds the test database from the schema file, with and without the recipe.
fn the_test_database_gets_the_epoch_and_shards(schema_format: &str) {
    let database = TestDatabase::create_bare().with_roles();
    let project = rails_project(&database).run_by_owner();
    project.edit("config/environment.rb", ":ruby", schema_format);
    database.connect_as("app").run(
        "CREATE EXTENSION shardid;
         SELECT shardid.set_epoch('2020-02-02 00:00+00');
         SELECT shardid.create_shard(5)",
    );
    let rake = |task| run(&database, &project, &["/usr/bin/rake", task]);
    rake("db:migrate");
    let save = manual::blocks("docs/clients.md", "sh").concat();
    run(&database, &project, &["/bin/sh", "-c", &save]);

    let copy = database.sibling("test", "OWNER app");
    let has_our_epoch = "SELECT shardid.epoch() = '2020-02-02 00:00+00'";
    rake("db:test:prepare");
    let mut db = copy.connect_as("app");
    assert!(db.value::<bool>(has_our_epoch));
    db.run("INSERT INTO photos (caption) VALUES ('x'); SELECT next_id(5)");
    drop(db);

    fs::remove_file(project.path(INITIALIZER)).unwrap();
    rake("db:test:prepare");
    assert!(!copy.connect().value::<bool>(has_our_epoch));
}

#[test]
fn schema_rb_and_the_setup_script_make_a_test_database() {
    the_test_database_gets_the_epoch_and_shards(":ruby");
}

#[test]
fn structure_sql_and_the_setup_script_make_a_test_database() {
    the_test_database_gets_the_epoch_and_shards(":sql");
}
