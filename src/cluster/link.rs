//! A `dblink` connection to a foreign server. Each statement commits by itself unless it is
//! inside a `BEGIN`, and waiting for it can be cancelled, which a plain `dblink` call cannot.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use pgrx::PgSqlErrorCode::ERRCODE_CONNECTION_FAILURE;

use super::foreign;
use crate::error::Error;
use crate::pg::failure::{Failure, attempt};
use crate::pg::{BackendLocal, clock};
use crate::spi::{self, quote_literal};

/// What `scope` has yet to close.
static OPEN: BackendLocal<RefCell<Vec<Link>>> = BackendLocal::new(RefCell::new(Vec::new()));
static OPENED: BackendLocal<Cell<u64>> = BackendLocal::new(Cell::new(0));

/// Whatever the remote role's defaults are, our statements run to the end and commit durably.
const SETTINGS: &str = "
    SET search_path = pg_catalog, pg_temp; SET statement_timeout = 0;
    SET idle_in_transaction_session_timeout = 0; SET idle_session_timeout = 0;
    SET default_transaction_isolation = 'read committed'; SET client_min_messages = error;
    SELECT set_config('synchronous_commit', coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on'), false)";

/// Runs `work`, then closes the links that it opened, even after an error. That rolls back
/// their open transactions, so a failed step leaves no lock behind on any server.
pub fn scope<T>(work: impl FnOnce() -> T) -> T {
    let outer = OPEN.borrow().len();
    let outcome = attempt(work);
    let links = OPEN.borrow_mut().split_off(outer);
    let failures: Vec<Failure> = links.iter().filter_map(|link| link.close().err()).collect();
    let result = outcome.unwrap_or_else(|failure| failure.raise());
    for failure in failures {
        failure.unless_cancelled();
    }
    result
}

#[derive(Clone)]
pub struct Link {
    pub server: String,
    name: String,
    /// The quoted schema of the `dblink` extension.
    dblink: String,
    patience: Option<Duration>,
}

impl Link {
    /// A link that the enclosing `scope` closes.
    pub fn open(server: &str) -> Result<Self, Failure> {
        Self::connect(server, |link| OPEN.borrow_mut().push(link.clone()))
    }

    /// `keep` takes charge of closing the link, before anything can go wrong with it.
    pub fn connect(server: &str, keep: impl FnOnce(&Self)) -> Result<Self, Failure> {
        OPENED.set(OPENED.get() + 1);
        let link = Self {
            server: server.into(),
            name: format!("shardid {}", OPENED.get()),
            dblink: foreign::dblink_schema(),
            patience: None,
        };
        let connect = format!("SELECT {}.dblink_connect($1, $2)", link.dblink);
        let foreign_server = foreign::server_name(server);
        attempt(|| {
            // dblink would take an unknown name for a connection string.
            foreign::require_server(foreign_server);
            spi::value::<String>(&connect, &[link.name.as_str().into(), foreign_server.into()]);
            keep(&link);
        })
        .map_err(|failure| link.blame(failure))?;
        let lock_timeout: Option<String> =
            spi::value("SELECT current_setting('lock_timeout')", &[]);
        let lock_timeout = quote_literal(lock_timeout.unwrap_or_default());
        link.try_value(&format!("{SETTINGS}; SET lock_timeout = {lock_timeout}"))?;
        Ok(link)
    }

    /// Gives up on any statement that takes longer.
    pub fn impatient(self, patience: Duration) -> Self {
        Self { patience: Some(patience), ..self }
    }

    /// The last statement's value. Each must be a command, or return one row of one column.
    pub fn try_value(&self, sql: &str) -> Result<Option<String>, Failure> {
        self.send(sql)?;
        self.receive()
    }

    pub fn send(&self, sql: &str) -> Result<(), Failure> {
        let send = format!("SELECT {}.dblink_send_query($1, $2)", self.dblink);
        attempt(|| {
            if spi::value(&send, &[self.name.as_str().into(), sql.into()]) != Some(1) {
                Error::new(ERRCODE_CONNECTION_FAILURE, "the connection was lost").raise();
            }
        })
        .map_err(|failure| self.blame(failure))
    }

    pub fn receive(&self) -> Result<Option<String>, Failure> {
        let mut last = None;
        loop {
            match attempt(|| self.next_result()) {
                Ok(Some(value)) => last = value,
                Ok(None) => return Ok(last),
                Err(failure) => {
                    let failure = self.blame(failure).unless_cancelled();
                    // The link takes no new statement until it has read the end of this one.
                    if !failure.is(ERRCODE_CONNECTION_FAILURE) {
                        attempt(|| self.next_result()).map_err(Failure::unless_cancelled).ok();
                    }
                    return Err(failure);
                }
            }
        }
    }

    /// One round trip with no polling, for a statement that answers at once with one value.
    pub fn quick_value(&self, sql: &str) -> Result<Option<String>, Failure> {
        let query = format!("SELECT value FROM {}.dblink($1, $2) AS r(value text)", self.dblink);
        attempt(|| spi::value(&query, &[self.name.as_str().into(), sql.into()]))
            .map_err(|failure| self.blame(failure))
    }

    pub fn close(&self) -> Result<(), Failure> {
        let call = |function: &str| {
            let sql = format!("SELECT {}.{function}($1)", self.dblink);
            spi::value::<String>(&sql, &[self.name.as_str().into()]);
        };
        attempt(|| {
            if self.is_busy() {
                call("dblink_cancel_query");
            }
            call("dblink_disconnect");
        })
    }

    fn next_result(&self) -> Option<Option<String>> {
        let start = Instant::now();
        while self.is_busy() {
            if let Some(patience) = self.patience.filter(|patience| start.elapsed() > *patience) {
                Error::new(ERRCODE_CONNECTION_FAILURE, format!("no answer in {patience:?}"))
                    .raise();
            }
            nap(start);
        }
        let fetch =
            format!("SELECT value FROM {}.dblink_get_result($1) AS r(value text)", self.dblink);
        spi::select(&fetch, &[self.name.as_str().into()], |row| row.nullable_text("value")).pop()
    }

    fn is_busy(&self) -> bool {
        let sql = format!("SELECT {}.dblink_is_busy($1)", self.dblink);
        spi::value(&sql, &[self.name.as_str().into()]) == Some(1)
    }

    fn blame(&self, failure: Failure) -> Failure {
        failure.about(&format!("server \"{}\"", self.server))
    }
}

/// Sleeps between two polls, for a small part of the time waited so far.
pub fn nap(waiting_since: Instant) {
    let nap =
        (waiting_since.elapsed() / 8).clamp(Duration::from_micros(200), Duration::from_millis(100));
    clock::sleep(nap.as_micros() as i64);
}
