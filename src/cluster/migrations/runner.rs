//! Running a script in this database, a statement at a time.

use std::cell::Cell;

use shardid_pg::error::Error;
use shardid_pg::spi;
use shardid_pg::subtransaction::attempt_catching_cancels;

use super::{isolation, script, settings};
use crate::catalog::Script;
use crate::pg::parser::{self, Statement};

/// A script that is split once, however often it runs. For some commands, Citus sends its workers
/// the whole text that they came in, so each goes by itself.
pub struct Runner {
    settings: Option<String>,
    statements: Vec<Statement>,
    /// The index of the statement that is running, or that failed.
    current: Cell<Option<usize>>,
}

impl Runner {
    pub fn new(script: &Script) -> Self {
        Self::with(script, Some)
    }

    pub fn for_new_shard(script: &Script) -> Self {
        Self::with(script, script::for_new_shard)
    }

    fn with(script: &Script, adapt: fn(Statement) -> Option<Statement>) -> Self {
        let settings = settings::missing(script);
        let statements = settings::under(settings.as_deref(), || {
            parser::statements(&script.text).into_iter().filter_map(adapt).collect()
        });
        Self { settings, statements, current: Cell::new(None) }
    }

    /// `entering` are the statements that put `schema` first on the `search_path`.
    pub fn run(&self, schema: &str, entering: &str) {
        settings::under(self.settings.as_deref(), || {
            spi::run(entering, &[]);
            isolation::run(schema, || {
                for (index, statement) in self.statements.iter().enumerate() {
                    self.current.set(Some(index));
                    spi::run(&statement.sql, &[]);
                }
                self.current.set(None);
            });
        });
    }

    /// Attempts `work`, which runs the script. An error, even a cancel, gets `subject` and the line.
    pub fn attempt(&self, subject: &str, work: impl FnOnce()) -> Result<(), Error> {
        attempt_catching_cancels(work).map_err(|error| {
            let failed = self.current.take().filter(|_| self.statements.len() > 1);
            let line = failed.map(|index| format!(", line {}", line_of(&self.statements[index])));
            error.about(&format!("{subject}{}", line.unwrap_or_default()))
        })
    }

    pub fn makes_an_extension(&self) -> bool {
        self.statements.iter().any(|it| it.sql.to_ascii_lowercase().contains("create extension"))
    }
}

/// Past the blank lines and comments before it.
fn line_of(statement: &Statement) -> usize {
    let is_filler = |line: &&str| line.trim().is_empty() || line.trim_start().starts_with("--");
    statement.first_line + statement.sql.lines().take_while(is_filler).count()
}
