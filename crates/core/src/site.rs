//! Telling a database from its copies.
//!
//! Whatever a database stores is copied with it. So it stores where it was running, which a copy
//! then finds to be untrue. Restarts, failovers and upgrades change that too, and must be let pass.

/// Where a database is running.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    /// The server's system identifier. A physical copy keeps it, and `pg_upgrade` does not.
    pub system: i64,
    /// The database's OID.
    pub database: i64,
    pub database_name: String,
    /// `None` on a standby.
    pub timeline: Option<i64>,
    /// A hash of the label of the base backup from which the server was started, unless it was promoted since.
    pub backup: Option<i64>,
    /// A hash of the machine's name.
    pub host: i64,
    /// A hash of the data directory's path.
    pub directory: i64,
    pub port: i64,
}

/// What a database is to the one that recorded a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lineage {
    Same,
    /// Renamed, upgraded, restarted elsewhere, or a standby, promoted or not.
    Successor,
    Copy,
}

impl Site {
    pub fn lineage(&self, recorded: &Self) -> Lineage {
        if self == recorded {
            return Lineage::Same;
        }
        let is_same_system = self.system == recorded.system;
        // An upgrade to PostgreSQL 14 gives each database a new OID.
        let is_same_database = self.database == recorded.database
            || (!is_same_system && self.database_name == recorded.database_name);
        let is_started_backup = self.backup.is_some() && self.backup != recorded.backup;
        // Two servers on one machine differ in both. Either alone is how an original is moved.
        let is_copy_of_files = is_same_system
            && self.timeline == recorded.timeline
            && self.directory != recorded.directory
            && self.port != recorded.port;
        if is_same_database && !is_started_backup && !is_copy_of_files {
            Lineage::Successor
        } else {
            Lineage::Copy
        }
    }
}

/// The timeline on which a base backup was taken, from the text of its `backup_label`.
pub fn timeline_of_backup(label: &str) -> Option<i64> {
    label.lines().rev().find_map(|line| line.strip_prefix("START TIMELINE: ")?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::Lineage::{Copy, Same, Successor};
    use super::*;

    fn after(change: fn(&mut Site)) -> Lineage {
        let recorded = Site {
            system: 1,
            database: 1,
            database_name: "app".into(),
            timeline: Some(1),
            backup: Some(1),
            host: 1,
            directory: 1,
            port: 1,
        };
        let mut site = recorded.clone();
        change(&mut site);
        site.lineage(&recorded)
    }

    #[test]
    fn what_befalls_an_original_makes_no_copy() {
        assert_eq!(after(|_| ()), Same);
        assert_eq!(after(|it| it.database_name = "renamed".into()), Successor);
        assert_eq!(after(|it| it.port = 2), Successor);
        assert_eq!(after(|it| (it.host, it.directory) = (2, 2)), Successor);
        assert_eq!(after(|it| it.backup = None), Successor);
        assert_eq!(
            after(|it| (it.system, it.database, it.directory, it.port) = (2, 2, 2, 2)),
            Successor
        );
        assert_eq!(after(|it| (it.timeline, it.directory, it.port) = (None, 2, 2)), Successor);
        assert_eq!(after(|it| (it.timeline, it.directory, it.port) = (Some(2), 2, 2)), Successor);
    }

    #[test]
    fn templates_backups_and_copied_files_are_copies() {
        assert_eq!(after(|it| it.database = 2), Copy);
        assert_eq!(
            after(|it| (it.system, it.database, it.database_name) = (2, 2, "clone".into())),
            Copy
        );
        assert_eq!(after(|it| it.backup = Some(2)), Copy);
        assert_eq!(after(|it| (it.directory, it.port) = (2, 2)), Copy);
    }

    #[test]
    fn a_label_names_its_timeline() {
        assert_eq!(timeline_of_backup("LABEL: nightly\nSTART TIMELINE: 12\n"), Some(12));
        assert_eq!(timeline_of_backup(""), None);
    }
}
