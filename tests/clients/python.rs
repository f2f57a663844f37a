use shardid_harness::{TestDatabase, manual, output_of};

use crate::installed;
use crate::project::{Project, assert_printed_its_row};

const PAGE: &str = "docs/clients/python.md";

fn python(project: &Project, arguments: &[&str]) -> String {
    output_of(project.command(installed("python/bin/python")).args(arguments))
}

fn manage(project: &Project, arguments: &[&str]) -> String {
    python(project, &[&["manage.py"], arguments].concat())
}

fn django_shell(project: &Project, code: &str) -> String {
    let code = format!("from gallery.models import *; {code}");
    manage(project, &["shell", "--verbosity=0", "-c", &code])
}

#[test]
fn django_migrates_and_reads_back_the_minted_id() {
    let database = TestDatabase::create_bare();
    let project = Project::new(&database, PAGE, "Django", "tests/clients/django");
    manage(&project, &["migrate"]);
    manage(&project, &["makemigrations", "--check"]);
    let output = django_shell(&project, "print(post_photo('Sunrise'))");
    assert_printed_its_row(&database, "gallery_photo", &output);
}

#[test]
fn djangos_test_runner_needs_no_superuser() {
    let database = TestDatabase::create_bare().with_roles();
    let project = Project::new(&database, PAGE, "Django", "tests/clients/django").run_by_owner();
    manage(&project, &["test", "gallery.tests", "--parallel=2"]);
}

#[test]
fn a_django_migration_runs_the_setup_script() {
    let source = TestDatabase::create();
    let mut db = source.connect();
    db.run("SELECT shardid.set_epoch('2020-02-02 00:00+00'); SELECT shardid.create_shard(5)");
    let database = source.sibling("new", "");
    let project = Project::new(&database, PAGE, "Django", "tests/clients/django");
    project.write("db/shardid.sql", &db.value::<String>("SELECT shardid.setup_script()"));

    let step = manual::blocks(PAGE, "python").into_iter().find(|it| it.contains("shardid.sql"));
    let (migration, extension) = ("gallery/migrations/0002_adopt.py", r#"("shardid"),"#);
    project.edit(migration, extension, &(extension.to_owned() + &step.unwrap()));
    project.edit(migration, "class ", "from pathlib import Path\nclass ");
    manage(&project, &["migrate"]);

    let minting = "SELECT shardid.epoch(), id_shard(next_id(5))";
    assert_eq!(database.connect().text(minting), db.text(minting));
}

#[test]
fn djangos_autofield_misses_its_rows_until_it_is_a_bigautofield() {
    let database = TestDatabase::create_bare();
    let project = Project::new(&database, PAGE, "Django", "tests/clients/django");
    for file in ["gallery/models.py", "gallery/migrations/0001_initial.py"] {
        project.edit(file, "models.BigAutoField", "models.AutoField");
    }
    manage(&project, &["migrate"]);
    let insert_and_count = "Photo.objects.create(caption='x'); \
        print(sum(Photo.objects.filter(id=it.id).count() for it in Photo.objects.all()))";
    assert_eq!(django_shell(&project, insert_and_count), "0\n");

    project.edit("gallery/models.py", "models.AutoField", "models.BigAutoField");
    manage(&project, &["makemigrations"]);
    manage(&project, &["migrate"]);
    assert_eq!(django_shell(&project, insert_and_count), "2\n");
    assert!(database.connect().value::<bool>("SELECT min(id) > 2 ^ 53 FROM gallery_photo"));
}

#[test]
fn sqlalchemy_reads_back_the_minted_id() {
    let database = TestDatabase::create();
    let project = Project::new(&database, PAGE, "SQLAlchemy", "tests/clients/sqlalchemy");
    assert_printed_its_row(&database, "photos", &python(&project, &["usage.py"]));
}
