//! The stored scripts.

use shardid_pg::error::{Error, UNKNOWN_OBJECT};
use shardid_pg::spi::quote_literal;

use super::tables::table;
use crate::pg::scan;

pub struct Migration {
    /// Its place in the order, from 1.
    pub version: i32,
    pub name: String,
    pub script: String,
    pub is_finished: bool,
    /// It has been seen to rewrite a table.
    pub rewrites: bool,
}

impl Migration {
    pub fn all() -> Vec<Self> {
        let mut all = scan::all(table(c"migrations"), |row| Self {
            version: row.get("version"),
            name: row.text("name"),
            script: row.text("script"),
            is_finished: row.get("finished"),
            rewrites: row.get("rewrites"),
        });
        all.sort_by_key(|migration| migration.version);
        all
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().into_iter().find(|it| it.name == name)
    }

    /// What a new shard gets. An unfinished migration reaches it when it is resumed.
    pub fn finished() -> Vec<Self> {
        Self::all().into_iter().take_while(|migration| migration.is_finished).collect()
    }

    pub fn resume_command(&self) -> String {
        format!("CALL shardid.migrate({});", quote_literal(&self.name))
    }

    pub fn unknown(name: &str) -> Error {
        Error::new(UNKNOWN_OBJECT, format!("migration \"{name}\" is not stored"))
            .hint("Give its script: CALL shardid.migrate(name, script);")
    }
}
