//! Asking every worker a question.

use shardid_pg::plan;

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
