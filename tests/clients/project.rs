//! An application made of the files that the manual prints, and those that a test adds.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use shardid_harness::manual::repository_path;
use shardid_harness::{Database, output_of};

pub struct Project {
    database: Database,
    role: &'static str,
}

impl Project {
    /// Copies the directory `scaffold`, and adds each block under `heading` whose first line is a
    /// comment that names a file.
    pub fn new(database: &Database, page: &str, heading: &str, scaffold: &str) -> Self {
        let project = Self { database: database.clone(), role: "postgres" };
        let scaffold = repository_path(scaffold);
        output_of(Command::new("cp").arg("-rT").arg(scaffold).arg(project.path("")));

        let page = fs::read_to_string(repository_path(page)).unwrap();
        let section = page.split("\n## ").find(|it| it.starts_with(heading)).expect(heading);
        for block in section.split("```").skip(1).step_by(2) {
            let (_language, code) = block.split_once('\n').unwrap();
            let first_line = code.lines().next().unwrap();
            if let Some((_, file)) = first_line.split_once("# ").or(first_line.split_once("// ")) {
                project.write(file, code);
            }
        }
        project
    }

    /// Connects as the database's owner, who may create databases and is no superuser.
    pub fn run_by_owner(self) -> Self {
        self.database.connect().run(&format!(
            "CREATE ROLE app LOGIN CREATEDB; ALTER DATABASE {} OWNER TO app",
            self.database.name
        ));
        Self { role: "app", ..self }
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.database.home().join("project").join(file)
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).expect(file)
    }

    pub fn write(&self, file: &str, text: &str) {
        let path = self.path(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Departs from the recipe, to show what one of its warnings is about.
    #[track_caller]
    pub fn edit(&self, file: &str, from: &str, to: &str) {
        let text = self.read(file);
        assert!(text.contains(from), "{file} has no {from}");
        self.write(file, &text.replace(from, to));
    }

    /// A program, given by its full path, that runs in the project and reaches its database.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = self.database.client(program);
        command.current_dir(self.path("")).env("PGUSER", self.role);
        command
    }
}

/// A recipe's output must be its row "Sunrise" as JSON, with a newly minted ID as a string.
#[track_caller]
pub fn assert_printed_its_row(database: &Database, table: &str, output: &str) {
    let id = database.connect().text(&format!(
        "SELECT id FROM {table}
         WHERE caption = 'Sunrise' AND id_time(id) BETWEEN now() - interval '1 hour' AND now()"
    ));
    assert_eq!(output.trim().replace(' ', ""), format!(r#"{{"id":"{id}","caption":"Sunrise"}}"#));
}
