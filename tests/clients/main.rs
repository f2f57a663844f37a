//! The recipes of docs/clients.md, run as they are printed.

use std::path::PathBuf;

use shardid_harness::{Database, TestDatabase, manual, output_of};

const PAGE: &str = "docs/clients.md";

fn installed(path: &str) -> PathBuf {
    let clients = std::env::var_os("SHARDID_CLIENTS");
    PathBuf::from(clients.expect("SHARDID_CLIENTS is unset: run this through make")).join(path)
}

/// Runs the page's Python block that mentions `library`, between two pieces of our own.
fn run_python(database: &Database, library: &str, before: &str, after: &str) -> String {
    let recipe =
        manual::blocks(PAGE, "python").into_iter().find(|it| it.contains(library)).unwrap();
    let script = format!("{before}\n{recipe}\n{after}");
    output_of(database.client(installed("python/bin/python")).args(["-c", &script]))
}

/// The recipe must have printed its one row as JSON, with the minted ID as a string.
#[track_caller]
fn assert_printed_its_row(database: &Database, table: &str, output: &str) {
    let id = database
        .connect()
        .text(&format!("SELECT id FROM {table} WHERE id_time(id) > now() - interval '1 hour'"));
    assert_eq!(output.trim(), format!(r#"{{"id": "{id}", "caption": "Sunrise"}}"#));
}

#[test]
fn django_reads_back_the_minted_id() {
    let database = TestDatabase::create();
    let settings = "
import os
import django
from django.conf import settings
settings.configure(DATABASES={'default': {'ENGINE': 'django.db.backends.postgresql', 'NAME': os.environ['PGDATABASE']}})
django.setup()";
    let usage = "
from django.db import connection
from django.db.migrations.state import ProjectState
with connection.schema_editor() as editor:
    editor.create_model(Photo)
    Migration('adopt', 'gallery').apply(ProjectState(), editor)
many = Photo.objects.bulk_create([Photo(caption='x'), Photo(caption='y')])
assert 2**53 < many[0].id < many[1].id
Photo.objects.all().delete()
print(post_photo('Sunrise'))";
    let output = run_python(&database, "django", settings, usage);
    assert_printed_its_row(&database, "gallery_photo", &output);
}

#[test]
fn sqlalchemy_reads_back_the_minted_id() {
    let database = TestDatabase::create();
    let usage = "
from sqlalchemy import create_engine, delete
engine = create_engine('postgresql+psycopg://')
Base.metadata.create_all(engine)
with Session(engine) as session, session.begin():
    many = [Photo(caption='x'), Photo(caption='y')]
    session.add_all(many)
    session.flush()
    assert 2**53 < many[0].id < many[1].id
    session.execute(delete(Photo))
    print(post_photo(session, 'Sunrise'))";
    assert_printed_its_row(&database, "photos", &run_python(&database, "sqlalchemy", "", usage));
}

#[test]
fn node_passes_an_id_through_json_intact() {
    let database = TestDatabase::create();
    manual::run_page(&database, PAGE);
    database.connect().run("INSERT INTO photos VALUES (2592252466151482347, 'Known')");
    let usage = r#"
        const [{ rounded }] = (await pool.query("SELECT to_json(2592252466151482347) AS rounded")).rows;
        console.log(BigInt(rounded).toString());
        console.log(await getPhoto('{"id": "2592252466151482347"}'));
        const posted = await postPhoto("Sunrise");
        console.log(await getPhoto(posted) === posted);
        await getPhoto('{"id": 2592252466151482347}').catch((error) => console.log(error.name));
        await pool.end();"#;
    let script = manual::blocks(PAGE, "js").concat() + usage;
    let mut node = database.client("/usr/bin/env");
    let output = output_of(
        node.args(["node", "--input-type=module", "-e", &script]).current_dir(installed("")),
    );
    assert_eq!(
        output.lines().collect::<Vec<_>>(),
        [
            "2592252466151482368",
            r#"{"id":"2592252466151482347","caption":"Known"}"#,
            "true",
            "TypeError"
        ]
    );
}

#[test]
fn the_sql_recipes_page_without_gaps_and_prune_partitions() {
    let database = TestDatabase::create();
    let recipes = manual::blocks(PAGE, "sql").concat();
    let walk = "
        \\set QUIET on
        \\pset tuples_only on
        \\pset format unaligned
        SELECT (array_agg(id ORDER BY id DESC))[20] AS seen FROM photos \\gset
        \\echo pages
        EXECUTE page(NULL);
        EXECUTE page(:seen);
        \\echo pages";
    let output = manual::run_script(&database, &(recipes + walk));
    let paged: Vec<&str> = output.split("pages\n").nth(1).unwrap().lines().collect();
    let mut db = database.connect();
    assert_eq!(
        paged.join("\n"),
        db.text("SELECT id, caption FROM photos ORDER BY id DESC LIMIT 40")
    );

    assert!(
        output.contains("on events_2027_02") && !output.contains("on events_2027_01"),
        "{output}"
    );
    let place = |id| format!("INSERT INTO events VALUES ({id}) RETURNING tableoid::regclass");
    assert_eq!(db.text(&place("id_ceil('2027-01-31 23:59:59.999+00')")), "events_2027_01");
    assert_eq!(db.text(&place("make_id('2027-02-01+00', 0, 0)")), "events_2027_02");
}
