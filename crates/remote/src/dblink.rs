//! The functions of the `dblink` extension, on one named connection. Each raises its errors.

use std::cell::Cell;
use std::time::Duration;

use pgrx::PgSqlErrorCode::ERRCODE_CONNECTION_FAILURE;
use shardid_pg::BackendLocal;
use shardid_pg::error::{Error, UNKNOWN_OBJECT, WRONG_STATE};
use shardid_pg::plan::PlanCache;
use shardid_pg::row::{self, FromRow};
use shardid_pg::value::{Bytes, Value};

pub static PLANS: BackendLocal<PlanCache> = BackendLocal::new(PlanCache::new());

pub struct ForeignServer {
    /// All of its options, to compare with later ones.
    pub options: Bytes,
    pub connect_timeout: Option<Duration>,
}

impl ForeignServer {
    pub fn find(name: &str) -> Option<Self> {
        const FIND: &str = "
            SELECT concat(srvoptions),
                   (SELECT option_value FROM pg_options_to_table(srvoptions) WHERE option_name = 'connect_timeout')
            FROM pg_foreign_server JOIN pg_foreign_data_wrapper AS wrapper ON wrapper.oid = srvfdw
            WHERE srvname::text = $1 AND fdwname IN ('postgres_fdw', 'shardid')";
        let (options, seconds): (Bytes, Option<String>) =
            PLANS.query(FIND, &[name.into()]).pop()?;
        // To libpq, zero and less mean no timeout.
        let seconds = seconds.and_then(|it| it.trim().parse().ok()).filter(|it| *it > 0);
        Some(Self { options, connect_timeout: seconds.map(Duration::from_secs) })
    }

    /// `dblink` would take an unknown name for a connection string.
    pub fn require(name: &str) -> Result<Self, Error> {
        Self::find(name).ok_or_else(|| {
            Error::new(UNKNOWN_OBJECT, format!("there is no postgres_fdw server \"{name}\""))
        })
    }
}

pub fn has_foreign_server(name: &str) -> bool {
    ForeignServer::find(name).is_some()
}

pub struct Handle {
    name: String,
    /// The quoted schema of the extension.
    schema: String,
}

impl Handle {
    /// A name for a connection that is yet to be made.
    pub fn new() -> Result<Self, Error> {
        const SCHEMA: &str =
            "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'dblink'";
        static COUNT: BackendLocal<Cell<u64>> = BackendLocal::new(Cell::new(0));
        let schema = PLANS.query(SCHEMA, &[]).pop().ok_or_else(|| {
            Error::new(WRONG_STATE, "extension dblink is not installed")
                .hint("Run: CREATE EXTENSION dblink;")
        })?;
        COUNT.set(COUNT.get() + 1);
        // Names belong to the session, and each extension counts for itself at an address of its own.
        Ok(Self { name: format!("shardid {:p} {}", &COUNT, COUNT.get()), schema })
    }

    /// `destination` is a foreign server's name or a connection string.
    pub fn connect(&self, destination: &str) {
        self.call::<()>(|dblink| format!("{dblink}.dblink_connect($1, $2)"), &[destination.into()]);
    }

    pub fn disconnect(&self) {
        let call = |dblink: &str| {
            format!(
                "{dblink}.dblink_disconnect($1) WHERE $1 = ANY ({dblink}.dblink_get_connections())"
            )
        };
        self.call::<()>(call, &[]);
    }

    /// Notices without a round trip that the other side has gone. It takes one read to get a
    /// server's farewell, and another to see that it has hung up.
    pub fn is_sound(&self) -> bool {
        let call = |dblink: &str| {
            format!(
                "CASE WHEN $1 = ANY ({dblink}.dblink_get_connections())
                      THEN {dblink}.dblink_is_busy($1) + {dblink}.dblink_is_busy($1) = 0
                           AND {dblink}.dblink_error_message($1) = 'OK'
                      ELSE false END"
            )
        };
        row::only(self.call(call, &[]))
    }

    pub fn send(&self, sql: Bytes) {
        let call = |dblink: &str| format!("{dblink}.dblink_send_query($1, $2) = 1");
        // After a failed send there is no result, which would look like an empty one.
        if !row::only::<bool>(self.call(call, &[Value::Text(sql)])) {
            Error::new(ERRCODE_CONNECTION_FAILURE, "the connection was lost").raise();
        }
    }

    pub fn is_busy(&self) -> bool {
        row::only(self.call(|dblink| format!("{dblink}.dblink_is_busy($1) = 1"), &[]))
    }

    /// The rows of the next statement, or none once all have been read. It waits while `is_busy`.
    pub fn result<R: FromRow>(&self) -> Vec<R> {
        let columns = R::SQL_TYPES.iter().zip(1..).map(|(name, place)| format!("c{place} {name}"));
        let columns = columns.collect::<Vec<_>>().join(", ");
        self.call(
            |dblink| format!("* FROM {dblink}.dblink_get_result($1) AS result ({columns})"),
            &[],
        )
    }

    /// Selects what `selection` writes for dblink's schema, with the connection's name as `$1`.
    fn call<R: FromRow>(&self, selection: impl FnOnce(&str) -> String, others: &[Value]) -> Vec<R> {
        let parameters = [&[self.name.as_str().into()], others].concat();
        PLANS.query(&format!("SELECT {}", selection(&self.schema)), &parameters)
    }
}
