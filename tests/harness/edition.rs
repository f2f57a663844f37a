//! The two editions, for tests that hold both to one promise.

use crate::Connection;
use crate::manual::repository_path;

/// The ordinary role that owns a database with the plain edition.
pub const DATABASE_OWNER: &str = "database_owner";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edition {
    Extension,
    Plain,
}

impl Edition {
    /// The statement that installs it.
    pub fn installer(self) -> String {
        match self {
            Self::Extension => "CREATE EXTENSION shardid".into(),
            Self::Plain => std::fs::read_to_string(repository_path("sql/plain/shardid.sql"))
                .expect("the plain edition is in the repository"),
        }
    }

    /// The role that installs it, and that tests connect as.
    pub fn role(self) -> &'static str {
        match self {
            Self::Extension => "postgres",
            Self::Plain => DATABASE_OWNER,
        }
    }

    /// The sequence that holds the state of a shard that has a schema.
    pub fn sequence(self, shard: i32) -> String {
        match self {
            Self::Extension => format!("shard_{shard:04}.id_seq"),
            Self::Plain => format!("shardid_plain.generator_{shard}"),
        }
    }

    /// A statement that puts such a shard an hour ahead, so that the clock cannot hide a lost ID.
    pub fn push_ahead(self, shard: i32) -> String {
        let value = match self {
            Self::Extension => "id_floor(now() + '1 hour') >> 13".into(),
            Self::Plain => format!("make_id(now() + '1 hour', {shard}, 0)"),
        };
        format!("SELECT setval('{}', {value})", self.sequence(shard))
    }
}

pub(crate) fn create_database_owner(superuser: &mut Connection) {
    superuser.run(&format!("CREATE ROLE {DATABASE_OWNER} LOGIN"));
}

/// Makes two tests, `name::extension` and `name::plain`, of each function that takes an `Edition`.
/// `scripts/test plain` runs the second on a PostgreSQL that has none of our files.
#[macro_export]
macro_rules! in_both_editions {
    ($($(#[$attribute:meta])* $name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            $(#[$attribute])*
            fn extension() {
                super::$name($crate::Edition::Extension);
            }

            #[test]
            $(#[$attribute])*
            fn plain() {
                super::$name($crate::Edition::Plain);
            }
        }
    )+};
}
