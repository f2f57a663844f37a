//! Making the target's copy of a shard like the source's, in all but its rows.

use std::collections::BTreeSet;

use super::Move;
use crate::cluster::migrations::Migration;
use crate::cluster::node::Node;
use crate::cluster::routers::Router;

const DIFFERENCES_SHOWN: usize = 5;

pub type Definitions = BTreeSet<String>;

fn major_version(node: &Node) -> i64 {
    node.number("current_setting('server_version_num')").unwrap_or_default() / 10_000
}

impl Move {
    /// Builds the empty copy, inside a transaction that is open on the target.
    pub(super) fn build_copy(&self, source: &Node, target: &Node) {
        let history = Migration::literals(&Migration::finished());
        target.value(&format!("shardid.node_receive({}, {history})", self.shard));
        for router in Router::in_service() {
            if router.guards_on(source).iter().any(|guard| guard.shard == self.shard) {
                target.run(&router.add_guard(self.shard));
            }
        }
        // A script may have inserted rows, which the source has too.
        let tables = self.relations(target, 'r');
        if !tables.is_empty() {
            target.run(&format!(
                "SET CONSTRAINTS ALL IMMEDIATE; SET LOCAL session_replication_role = replica; TRUNCATE {}",
                tables.join(", ")
            ));
        }
        self.require_alike(source, target);
        self.copy_rights(source, target);
    }

    pub(super) fn definitions(&self, node: &Node) -> Definitions {
        node.items(&self.query(include_str!("definitions.sql"))).into_iter().collect()
    }

    /// Returns the source's definitions.
    pub(super) fn require_alike(&self, source: &Node, target: &Node) -> Definitions {
        let (found, built) = (self.definitions(source), self.definitions(target));
        // Each major version prints a view's query in its own way.
        let compares_rules = major_version(source) == major_version(target);
        let extra = found.difference(&built).map(|line| ("Only the shard has", line));
        let missing = built.difference(&found).map(|line| ("The shard lacks", line));
        let differences: Vec<String> = (extra.chain(missing))
            .filter(|(_, line)| compares_rules || !line.starts_with("CREATE RULE \"_RETURN\""))
            .map(|(side, line)| format!("{side}: {line}"))
            .take(DIFFERENCES_SHOWN)
            .collect();
        if !differences.is_empty() {
            self.refusal("it differs from what its migrations build")
                .detail(differences.join("\n"))
                .hint("Undo the change, or put it in a migration that is harmless to repeat, as with IF NOT EXISTS.")
                .raise();
        }
        found
    }

    pub(super) fn copy_rights(&self, source: &Node, target: &Node) {
        let knows_maintain = major_version(source).min(major_version(target)) >= 17;
        let query = self
            .query(include_str!("rights.sql"))
            .replace("$knows_maintain", &knows_maintain.to_string());
        let read = |node: &Node| -> BTreeSet<(Option<String>, String)> {
            node.rows(&query, |row| (row.nullable("take"), row.text("give"))).into_iter().collect()
        };
        let run = |statements: Vec<&str>| {
            if !statements.is_empty() {
                target.run(&statements.join("; "));
            }
        };
        // Owners first, since a new owner takes over the old one's privileges. Then revoking,
        // since that on a table also takes away those on its columns.
        let wanted = read(source);
        run(wanted
            .difference(&read(target))
            .filter(|it| it.0.is_none())
            .map(|it| &*it.1)
            .collect());
        run(read(target).difference(&wanted).filter_map(|it| it.0.as_deref()).collect());
        run(wanted.difference(&read(target)).map(|it| &*it.1).collect());
    }
}
