//! Servers, migrations, routers and moves.

use pgrx::extension_sql_file;

use super::arguments::required;

mod migrations;
mod nodes;
mod servers;

extension_sql_file!(
    "../../../sql/cluster/servers.sql",
    name = "servers",
    requires = ["administration"]
);
extension_sql_file!(
    "../../../sql/cluster/migrations.sql",
    name = "migrations",
    requires = ["servers"]
);

/// An array that has no null, and is none.
fn all_required<T>(values: Option<Vec<Option<T>>>, name: &str) -> Vec<T> {
    required(values, name).into_iter().map(|value| required(value, name)).collect()
}
