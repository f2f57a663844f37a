//! A connection whose methods read well in a test.

use postgres::types::FromSqlOwned;
use postgres::{Client, Row, SimpleQueryMessage};

use crate::wait_until;

pub struct Connection {
    /// For what the methods here do not cover, such as statements that may fail.
    pub client: Client,
}

/// An error that a test expected.
#[derive(Debug)]
pub struct Failure {
    pub sqlstate: String,
    /// The message, the detail and the hint.
    pub text: String,
}

impl From<postgres::Error> for Failure {
    fn from(error: postgres::Error) -> Self {
        match error.as_db_error() {
            Some(error) => Self { sqlstate: error.code().code().into(), text: error.to_string() },
            None => Self { sqlstate: String::new(), text: format!("{error:?}") },
        }
    }
}

impl Failure {
    #[track_caller]
    pub fn mentions(self, words: &str) -> Self {
        assert!(self.text.contains(words), "{words:?} is not in: {}", self.text);
        self
    }
}

impl Connection {
    /// Several statements in one string run as one transaction.
    #[track_caller]
    pub fn run(&mut self, sql: &str) {
        succeeded(sql, self.client.batch_execute(sql));
    }

    /// The one column of the one row.
    #[track_caller]
    pub fn value<T: FromSqlOwned>(&mut self, sql: &str) -> T {
        succeeded(sql, self.client.query_one(sql, &[])).get(0)
    }

    #[track_caller]
    pub fn column<T: FromSqlOwned>(&mut self, sql: &str) -> Vec<T> {
        self.rows(sql).iter().map(|row| row.get(0)).collect()
    }

    #[track_caller]
    pub fn rows(&mut self, sql: &str) -> Vec<Row> {
        succeeded(sql, self.client.query(sql, &[]))
    }

    /// The result as `psql -At` prints it.
    #[track_caller]
    pub fn text(&mut self, sql: &str) -> String {
        let messages = succeeded(sql, self.client.simple_query(sql));
        let lines = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some(
                (0..row.len())
                    .map(|index| row.get(index).unwrap_or(""))
                    .collect::<Vec<_>>()
                    .join("|"),
            ),
            _ => None,
        });
        lines.collect::<Vec<_>>().join("\n")
    }

    #[track_caller]
    pub fn fails(&mut self, sql: &str, sqlstate: &str) -> Failure {
        let Err(error) = self.client.batch_execute(sql) else { panic!("no error from: {sql}") };
        let failure = Failure::from(error);
        assert_eq!(failure.sqlstate, sqlstate, "{sql}\n{}", failure.text);
        failure
    }

    /// Polls a query until it returns true.
    #[track_caller]
    pub fn wait_until(&mut self, sql: &str) {
        wait_until(sql, || self.text(sql) == "t");
    }

    /// Makes even a tiny scan run in parallel workers alone.
    pub fn force_parallel_workers(&mut self) {
        self.run(
            "SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0;
             SET parallel_leader_participation = off",
        );
    }

    #[track_caller]
    pub fn assert_runs_in_workers(&mut self, query: &str) {
        let plan = self.text(&format!("EXPLAIN ANALYZE {query}"));
        assert!(plan.contains("Workers Launched") && !plan.contains("Launched: 0"), "{plan}");
    }

    pub fn pid(&mut self) -> i32 {
        self.value("SELECT pg_backend_pid()")
    }
}

#[track_caller]
fn succeeded<T>(sql: &str, result: Result<T, postgres::Error>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{sql}\n{:?}", Failure::from(error)),
    }
}
