//! The connections to a move's source and target. This database too is reached over one: a
//! step's own transaction must hold nothing that replication waits for.

use super::Move;
use crate::cluster::node::Node;
use crate::cluster::patience;
use crate::spi::quote_literal;

/// Both ends must print a value alike. Once `deadlock_timeout` has passed, a lock request cancels
/// the autovacuum that is in its way.
const SETTINGS: &str = "
    SET timezone = 'UTC'; SET datestyle = 'ISO, YMD'; SET intervalstyle = postgres; SET extra_float_digits = 3;
    SET bytea_output = hex; SET lc_monetary = 'C'; SET quote_all_identifiers = off; SET row_security = off;
    SET jit = off; SET deadlock_timeout = '30ms'";

/// The first half of an advisory lock's key, of which the shard is the second.
const LOCK_CLASS: i32 = i32::from_be_bytes(*b"shrd");

impl Move {
    pub(super) fn at_source(&self) -> Node {
        self.take_charge_at(&self.source)
    }

    pub(super) fn at_target(&self) -> Node {
        self.take_charge_at(&self.target)
    }

    /// A driver that died may have left a statement running, which must not commit after ours.
    /// Steps take turns, so whoever still holds the lock after a moment is such a leftover.
    fn take_charge_at(&self, server: &str) -> Node {
        let (node, shard) = (Node::connect(server), self.shard);
        if !node.holds("current_setting('is_superuser') = 'on'") {
            self.refusal(&format!("the login on server \"{server}\" is not a superuser"))
                .hint("Logical replication needs one. Give another login to shardid.add_server.")
                .raise();
        }
        let take = format!(
            "SET LOCAL lock_timeout = '1s'; SELECT pg_advisory_lock({LOCK_CLASS}, {shard})"
        );
        while let Err(failure) = node.try_run(&format!("{take}; {SETTINGS}")) {
            if !patience::is_contention(&failure) {
                failure.raise();
            }
            node.value(&format!(
                "SELECT count(pg_terminate_backend(pid)) FROM pg_locks JOIN pg_database d ON d.oid = database
                 WHERE (locktype, classid, objid, objsubid) = ('advisory', {LOCK_CLASS}, {shard}, 2)
                   AND granted AND datname = current_database()"
            ));
        }
        node
    }

    /// Runs one of the queries over a shard's objects that are kept beside this file.
    pub(super) fn query(&self, text: &str) -> String {
        self.query_in(&self.shard.schema_name(), text)
    }

    fn query_in(&self, schema: &str, text: &str) -> String {
        format!("{}{text}", include_str!("objects.sql"))
            .replace("$schema", &quote_literal(schema))
            .replace("$move", &format!("'{}'", self.name))
    }

    /// The quoted names of the shard's relations of one kind, as `pg_class.relkind` has it.
    pub(super) fn relations(&self, node: &Node, kind: char) -> Vec<String> {
        node.items(&self.query(&format!(
            "SELECT name AS item FROM relations WHERE relkind = '{kind}' ORDER BY oid"
        )))
    }

    pub(super) fn outside_dependency(&self, node: &Node, schema: &str) -> Option<String> {
        node.items(&self.query_in(schema, include_str!("dependents.sql"))).pop()
    }

    pub(super) fn has_sentinel(&self, node: &Node) -> bool {
        node.holds(&format!("to_regclass('{}') IS NOT NULL", self.sentinel()))
    }
}
