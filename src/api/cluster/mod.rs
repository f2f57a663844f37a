//! Servers, migrations, routers and moves.

use pgrx::extension_sql_file;

use super::arguments::required;

mod migrations;
mod moves;
mod nodes;
mod routers;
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
extension_sql_file!(
    "../../../sql/cluster/routers.sql",
    name = "routers",
    requires = ["migrations"]
);
extension_sql_file!("../../../sql/cluster/moves.sql", name = "moves", requires = ["routers"]);

/// An array that has no null, and is none.
fn all_required<T>(values: Option<Vec<Option<T>>>, name: &str) -> Vec<T> {
    required(values, name).into_iter().map(|value| required(value, name)).collect()
}
