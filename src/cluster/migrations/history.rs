//! The stored scripts, and how far each shard has come through them.

use std::cell::OnceCell;

use shardid_core::id::Shard;

use super::script;
use crate::catalog;
use crate::cluster::node::{self, Node};
use crate::cluster::servers;
use crate::pg::scan;
use crate::spi::{array_literal, quote_literal};

pub struct Migration {
    /// Its place in the order, from 1.
    pub version: i32,
    pub name: String,
    pub is_finished: bool,
    pub(super) rewrites: bool,
    pub(super) script: String,
    for_new_shard: OnceCell<String>,
}

impl Migration {
    pub fn new(version: i32, name: String, script: String, is_finished: bool) -> Self {
        Self { version, name, is_finished, rewrites: false, script, for_new_shard: OnceCell::new() }
    }

    pub fn all() -> Vec<Self> {
        let read = |row: &scan::Row| {
            let (name, script) = (row.text("name")?, row.text("script")?);
            let stored = Self::new(row.get("version")?, name, script, row.get("finished")?);
            Some(Self { rewrites: row.get("rewrites")?, ..stored })
        };
        let mut all: Vec<Self> =
            scan::all(catalog::table(c"migrations"), read).into_iter().flatten().collect();
        all.sort_by_key(|migration| migration.version);
        all
    }

    /// What a new shard gets. An unfinished migration reaches it when it is resumed.
    pub fn finished() -> Vec<Self> {
        Self::all().into_iter().take_while(|migration| migration.is_finished).collect()
    }

    /// The names and the scripts, as two SQL arguments.
    pub fn literals(history: &[Self]) -> String {
        let names = array_literal(history.iter().map(|it| &it.name), "text");
        format!("{names}, {}", array_literal(history.iter().map(|it| &it.script), "text"))
    }

    pub fn resume_command(&self) -> String {
        format!("CALL shardid.migrate({});", quote_literal(&self.name))
    }

    pub(super) fn for_new_shard(&self) -> &str {
        self.for_new_shard.get_or_init(|| script::for_new_shard(&self.script))
    }

    /// A shard on which it has left a trace, beyond its first `parts`.
    pub(super) fn first_reached(&self, parts: usize) -> Option<Shard> {
        let reached = |it: &Version| {
            it.version >= self.version
                || (it.version == self.version - 1 && it.parts + usize::from(it.in_doubt) > parts)
        };
        servers::owners().iter().find_map(|server| {
            let node = Node::reach(server);
            node.value("shardid.node_settle()");
            Version::all_on(&node).into_iter().find(reached).map(|it| it.shard)
        })
    }
}

/// How far one shard has come.
pub struct Version {
    pub shard: Shard,
    pub version: i32,
    /// How much is done of the next script, if that runs in parts.
    pub(super) parts: usize,
    pub(super) in_doubt: bool,
}

impl Version {
    pub fn all_on(node: &Node) -> Vec<Self> {
        let read = |row: node::Row| {
            Some(Self {
                shard: Shard::new(row.number("shard"))?,
                version: row.number("version") as i32,
                parts: row.number("parts") as usize,
                in_doubt: row.flag("in_doubt"),
            })
        };
        node.rows("SELECT * FROM shardid.local_versions ORDER BY shard", read)
            .into_iter()
            .flatten()
            .collect()
    }
}
