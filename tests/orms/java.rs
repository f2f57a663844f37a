use shardid_harness::{TestDatabase, manual, output_of};

use crate::project::{Project, assert_printed_its_row};

const PAGE: &str = "docs/clients/java.md";
const COMMON_JARS: &str = "postgresql jackson-core jackson-databind jackson-annotations";

/// Runs one program with the JPA provider of a persistence unit.
fn the_entity_gets_its_id(unit: &str, jars: &str) {
    let database = TestDatabase::create();
    manual::run_page(&database, PAGE);
    let project = Project::new(&database, PAGE, "Hibernate and EclipseLink", "tests/orms/jpa");
    let jars = jars.split_whitespace().chain(COMMON_JARS.split(' '));
    let classpath =
        jars.fold(".".to_owned(), |path, jar| path + ":/usr/share/java/" + jar + ".jar");
    let run = |program, arguments: &[&str]| {
        output_of(project.command(program).env("CLASSPATH", &classpath).args(arguments))
    };
    run("/usr/bin/javac", &["-proc:none", "Photo.java", "Usage.java"]);
    let url = format!("jdbc:postgresql://127.0.0.1:{}/{}", database.port, database.name);
    // Hibernate 3 defines its proxies by reflection.
    let opens = "--add-opens=java.base/java.lang=ALL-UNNAMED";
    let output = run("/usr/bin/java", &[opens, "Usage", unit, &url]);
    assert_printed_its_row(&database, "photos", &output);
}

#[test]
fn eclipselink_gets_the_id_and_not_another_tables_key() {
    the_entity_gets_its_id(
        "eclipselink",
        "eclipselink eclipselink-jpa-2.1-spec org.eclipse.persistence.jpa.jpql",
    );
}

#[test]
fn hibernate_validates_the_table_and_gets_the_id() {
    the_entity_gets_its_id(
        "hibernate",
        "hibernate-core hibernate-entitymanager hibernate-commons-annotations geronimo-jpa_2.0_spec
         geronimo-jta-1.2-spec antlr commons-collections3 dom4j javassist slf4j-api slf4j-nop",
    );
}
