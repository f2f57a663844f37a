//! What can go wrong.

use std::error::Error as _;
use std::fmt;
use std::io::{self, ErrorKind};
use std::time::Duration;

use tokio_postgres::error::{DbError, Severity, SqlState};

/// A result whose error is ours.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Prints with its cause, and with the server's detail and hint.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// A URL, a variable, a file that they name, or an option cannot be used.
    Settings(String),
    /// There is no connection to a server.
    Connect {
        /// Its host, port and database.
        address: String,
        /// `None` if it did not answer in time.
        cause: Option<tokio_postgres::Error>,
    },
    /// The database is not one that can do this, such as a data server in the coordinator's place.
    Unsuitable(String),
    /// A statement failed. Through a [`Cluster`](crate::Cluster), nothing was committed.
    Database(tokio_postgres::Error),
    /// The commit was sent and may have succeeded. Look for its rows before you repeat it.
    CommitUnknown(tokio_postgres::Error),
    /// Retries did not help. Nothing was committed.
    Unavailable {
        /// The shard's number.
        shard: i32,
        /// Why the last attempt failed.
        cause: Box<Error>,
    },
    /// The server that the map names does not serve the shard. It is a cause of `Unavailable`.
    NotServed(String),
    /// Every connection to this server was in use. It is a cause of `Unavailable`.
    PoolBusy(String),
    /// The map has no shard of this number.
    NoSuchShard(i32),
    /// A key has no shard until the shard count is fixed.
    NoShardCount,
    /// `query_one` or `query_opt` got this many rows. Nothing was committed.
    RowCount(usize),
    /// A transaction's closure gave up, with [`Error::abort`].
    Aborted(Box<dyn std::error::Error + Send + Sync>),
    /// The lease expired or was released. Take a new one.
    LeaseEnded {
        /// The number that was leased.
        node: i64,
    },
    /// This machine's clock is past the lease's expiry, or outside the layout's range.
    Clock(String),
    /// An ID from elsewhere is further ahead of the clock than `max_skew`.
    Skew {
        /// Its number.
        id: i64,
        /// How far.
        ahead: Duration,
    },
}

impl Error {
    /// An error of your own, with which a transaction's closure rolls back.
    pub fn abort(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Aborted(cause.into())
    }

    /// What the server said, if it said anything.
    pub fn as_db_error(&self) -> Option<&DbError> {
        match self {
            Self::Database(cause) | Self::CommitUnknown(cause) => cause.as_db_error(),
            Self::Connect { cause, .. } => cause.as_ref()?.as_db_error(),
            Self::Unavailable { cause, .. } => cause.as_db_error(),
            _ => None,
        }
    }

    /// The server's SQLSTATE.
    pub fn code(&self) -> Option<&SqlState> {
        self.as_db_error().map(DbError::code)
    }

    pub(crate) fn is_of_class(&self, classes: &[&str]) -> bool {
        self.code().is_some_and(|code| classes.iter().any(|class| code.code().starts_with(class)))
    }

    /// Whether a server is down, starting, full or a standby. A wrong password or certificate is not that.
    pub(crate) fn is_outage(&self) -> bool {
        let is_network = |cause: &tokio_postgres::Error| {
            let kind = cause.source().and_then(|it| it.downcast_ref()).map(io::Error::kind);
            cause.is_closed() || kind.is_some_and(|kind| kind != ErrorKind::InvalidData)
        };
        match self {
            Self::Connect { cause, .. } => {
                cause.as_ref().is_none_or(is_network) || self.is_of_class(&["53", "57"])
            }
            // Class 08 is how Citus reports a worker that is down; 08P01 is a malformed message.
            Self::Database(cause) => {
                cause.is_closed()
                    || self.ends_connection()
                    || self.is_of_class(&["0800", "57P01", "57P02", "57P03"])
            }
            _ => false,
        }
    }

    fn ends_connection(&self) -> bool {
        self.as_db_error().is_some_and(|it| it.parsed_severity() != Some(Severity::Error))
    }

    /// Whether this answer to `COMMIT` says that it did not commit.
    pub(crate) fn is_refusal_to_commit(&self) -> bool {
        self.code().is_some()
            && !self.ends_connection()
            && !self.is_of_class(&["08", "40003", "53", "57", "58", "XX"])
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(cause: tokio_postgres::Error) -> Self {
        Self::Database(cause)
    }
}

impl std::error::Error for Error {}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Settings(problem) | Self::Unsuitable(problem) | Self::Clock(problem) => {
                out.write_str(problem)
            }
            Self::Connect { address, cause: Some(cause) } => {
                write!(out, "cannot connect to {address}: {}", InFull(cause))
            }
            Self::Connect { address, cause: None } => write!(out, "{address} does not answer"),
            Self::Database(cause) => InFull(cause).fmt(out),
            Self::CommitUnknown(cause) => {
                write!(out, "the transaction may or may not have committed: {}", InFull(cause))
            }
            Self::Unavailable { shard, cause } => {
                write!(out, "shard {shard} is unavailable: {cause}")
            }
            Self::NotServed(server) => write!(
                out,
                "server \"{server}\" does not serve it\n\
                 HINT: Look for an unfinished move, with: shardid status"
            ),
            Self::PoolBusy(server) => write!(
                out,
                "every connection to server \"{server}\" is in use\n\
                 HINT: Raise pool_size, and do not use the cluster inside one of its transactions."
            ),
            Self::NoSuchShard(shard) => write!(out, "shard {shard} does not exist"),
            Self::NoShardCount => out.write_str(
                "cannot place a key: the shard count is not fixed yet\n\
                 HINT: Choose it once, as in: CALL shardid.create_shards(2000);",
            ),
            Self::RowCount(count) => write!(out, "the statement returned {count} rows, not one"),
            Self::Aborted(cause) => cause.fmt(out),
            Self::LeaseEnded { node } => {
                write!(out, "the lease of node {node} has ended\nHINT: Take a new one.")
            }
            Self::Skew { id, ahead } => write!(
                out,
                "ID {id} is {} ms ahead of the clock\n\
                 HINT: Check that its minter has the right time and the same layout.",
                ahead.as_millis()
            ),
        }
    }
}

/// The driver prints only the kind of an error.
struct InFull<'a>(&'a tokio_postgres::Error);

impl fmt::Display for InFull<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0.as_db_error(), self.0.source()) {
            (Some(said), _) => {
                out.write_str(said.message())?;
                said.detail().map_or(Ok(()), |detail| write!(out, "\nDETAIL: {detail}"))?;
                said.hint().map_or(Ok(()), |hint| write!(out, "\nHINT: {hint}"))
            }
            (None, Some(cause)) => write!(out, "{}: {cause}", self.0),
            (None, None) => self.0.fmt(out),
        }
    }
}
