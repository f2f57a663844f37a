//! Where this database was running when it was given each of its addresses.
//!
//! Dumps leave the table out, so a restored database has no rows. Before `ALTER EXTENSION UPDATE`
//! from 0.1.0 there is no table, and every database counts as the original.

use std::ffi::CStr;

use pgrx::pg_sys::Oid;
use shardid_core::server::{LOOPBACK, ServerName};
use shardid_core::site::{Lineage, Site};
use shardid_pg::spi;
use shardid_pg::subtransaction::attempt;

use super::tables::table;
use crate::pg::{relation, scan, site};

pub const SITES: &CStr = c"sites";

#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// A data server's address.
    Server(&'a ServerName),
    /// The address that `set_local_address` gave.
    LocalAddress,
    /// The loopback's address, once it has been seen to lead here.
    Loopback,
    /// This database's place in its cluster.
    Membership,
}

impl Subject<'_> {
    /// No data server may have one of the last three names.
    fn key(self) -> String {
        match self {
            Self::Server(name) => name.to_string(),
            Self::LocalAddress => ServerName::LOCAL.to_string(),
            Self::Loopback => LOOPBACK.into(),
            Self::Membership => ServerName::COORDINATOR.to_string(),
        }
    }

    /// What this database is to the one that recorded the subject.
    pub fn lineage(self) -> Lineage {
        let Some(sites) = find_table() else { return Lineage::Same };
        let key = self.key();
        let read = |row: &scan::Row| (row.text("subject") == key).then(|| from_row(row));
        let recorded = scan::all(sites, read).into_iter().flatten().next();
        recorded.map_or(Lineage::Copy, |recorded| site::current().lineage(&recorded))
    }

    pub fn is_copied(self) -> bool {
        self.lineage() == Lineage::Copy
    }

    pub fn record(self) {
        if self.lineage() == Lineage::Same {
            return;
        }
        self.forget();
        let Site { system, database, database_name, timeline, backup, host, directory, port } =
            site::current();
        spi::run(
            "INSERT INTO shardid.sites VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
            &[
                self.key().into(),
                system.into(),
                database.into(),
                database_name.into(),
                timeline.into(),
                backup.into(),
                host.into(),
                directory.into(),
                port.into(),
            ],
        );
    }

    /// For a record that can be done without. After a restore from 0.1.0, an administrator may lack the right.
    pub fn try_to_record(self) {
        _ = attempt(|| self.record());
    }

    pub fn forget(self) {
        if find_table().is_some() {
            spi::run("DELETE FROM shardid.sites WHERE subject = $1", &[self.key().into()]);
        }
    }
}

fn find_table() -> Option<Oid> {
    relation::find(c"shardid", SITES).map(|_| table(SITES))
}

fn from_row(row: &scan::Row) -> Site {
    Site {
        system: row.get("system"),
        database: row.get("database"),
        database_name: row.text("database_name"),
        timeline: row.nullable("timeline"),
        backup: row.nullable("backup"),
        host: row.get("host"),
        directory: row.get("directory"),
        port: row.get("port"),
    }
}
