//! Asking every worker a question, or giving it settings.

use shardid_pg::{plan, settings, spi};

use crate::catalog::citus;
use crate::pg::parser;

pub struct Answer {
    /// `host:port`.
    pub worker: String,
    /// The group that the coordinator has for it.
    pub group: i64,
    /// The query's one value as text, or why there is none.
    pub result: Result<String, String>,
}

/// Runs a query on each active worker, outside this transaction. Its names must be qualified.
pub fn ask(query: &str) -> Vec<Answer> {
    let rows: Vec<(String, i64, bool, String)> = plan::query(
        "SELECT nodename || ':' || nodeport, groupid, success, result
         FROM run_command_on_workers($1) JOIN pg_dist_node USING (nodename, nodeport) ORDER BY groupid",
        &[query.into()],
    );
    let answer = |(worker, group, has_succeeded, text)| Answer {
        worker,
        group,
        result: if has_succeeded { Ok(text) } else { Err(text) },
    };
    rows.into_iter().map(answer).collect()
}

/// Has the workers, if there are any, run these `SET` statements for the rest of this transaction.
pub fn set_for_transaction(statements: &str) {
    if !citus::is_coordinator() {
        return;
    }
    settings::with(&[(c"citus.propagate_set_commands", c"local")], || {
        // Citus passes on only this form, and with it the whole text that it came in.
        for statement in parser::statements(statements) {
            if let Some(assignment) = statement.sql.strip_prefix("SET ") {
                spi::run(&format!("SET LOCAL {assignment}"), &[]);
            }
        }
    });
}
