//! The stored scripts: those for every shard, and those for every server.

use std::ffi::CStr;
use std::fmt;

use pgrx::pg_sys::Oid;
use shardid_pg::error::{Error, UNKNOWN_OBJECT};
use shardid_pg::spi::{quote_identifier, quote_literal};

use super::tables::table;
use crate::pg::{attribute, relation, scan};

/// What a migration runs. It is displayed as one piece of SQL, in which form it goes to a server.
#[derive(Clone)]
pub struct Script {
    /// `SET` statements for the settings of the call that submitted it. Release 0.1.0 kept none.
    pub settings: String,
    pub text: String,
}

impl Script {
    /// Release 0.1.0's library runs the whole. Ours takes it apart, since a setting can change how the text parses.
    const DIVIDER: &str = "\n-- shardid: the script follows its settings\n";

    /// `settings` has a line `name=value` for each.
    pub fn new(settings: &str, text: &str) -> Self {
        let set = |line: &str| {
            let (name, value) = line.split_once('=').unwrap_or((line, ""));
            format!("SET {} = {};", quote_identifier(name), quote_literal(value))
        };
        Self { settings: settings.lines().map(set).collect(), text: text.into() }
    }

    /// The inverse of displaying it.
    pub fn received(sql: &str) -> Self {
        let (settings, text) = sql.split_once(Self::DIVIDER).unwrap_or(("", sql));
        Self { settings: settings.into(), text: text.into() }
    }

    pub fn with_text(&self, text: &str) -> Self {
        Self { settings: self.settings.clone(), text: text.into() }
    }
}

impl fmt::Display for Script {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}{}", self.settings, Self::DIVIDER, self.text)
    }
}

pub struct Migration {
    /// Its place in the order, from 1.
    pub version: i32,
    pub name: String,
    pub script: Script,
    pub is_finished: bool,
    /// It has been seen to rewrite a table.
    pub rewrites: bool,
}

impl Migration {
    pub fn all() -> Vec<Self> {
        let has_settings = Self::can_keep_settings();
        let mut all = scan::all(table(c"migrations"), |row| Self {
            version: row.get("version"),
            name: row.text("name"),
            script: if has_settings {
                script_of(row)
            } else {
                Script::new("", &row.text("script"))
            },
            is_finished: row.get("finished"),
            rewrites: row.get("rewrites"),
        });
        all.sort_by_key(|migration| migration.version);
        all
    }

    /// Release 0.1.0's table, until the extension is updated, has no column for them.
    pub fn can_keep_settings() -> bool {
        attribute::exists(table(c"migrations"), c"settings")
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

/// A script of `migrate_servers`.
pub struct ServerMigration {
    /// Its place in the order, from 1.
    pub version: i32,
    pub name: String,
    pub script: Script,
    pub is_finished: bool,
}

impl ServerMigration {
    pub fn all() -> Vec<Self> {
        let read = |row: &scan::Row| Self {
            version: row.get("version"),
            name: row.text("name"),
            script: script_of(row),
            is_finished: row.get("finished"),
        };
        let mut all =
            newer_table(c"server_migrations").map_or(Vec::new(), |it| scan::all(it, read));
        all.sort_by_key(|migration| migration.version);
        all
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().into_iter().find(|it| it.name == name)
    }

    pub fn resume_command(&self) -> String {
        format!("CALL shardid.migrate_servers({});", quote_literal(&self.name))
    }

    pub fn unknown(name: &str) -> Error {
        Error::new(UNKNOWN_OBJECT, format!("server migration \"{name}\" is not stored"))
            .hint("Give its script: CALL shardid.migrate_servers(name, script);")
    }
}

fn script_of(row: &scan::Row) -> Script {
    Script::new(&row.nullable_text("settings").unwrap_or_default(), &row.text("script"))
}

/// One that release 0.1.0 lacks.
fn newer_table(name: &CStr) -> Option<Oid> {
    relation::find(c"shardid", name).map(|_| table(name))
}
