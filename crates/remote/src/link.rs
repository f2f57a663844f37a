//! A connection to another server. Each statement commits by itself unless it is inside a `BEGIN`.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::CStr;
use std::time::Duration;

use pgrx::PgSqlErrorCode::ERRCODE_CONNECTION_FAILURE;
use shardid_pg::error::Error;
use shardid_pg::extension::Extension;
use shardid_pg::plan::MAX_PLANS;
use shardid_pg::row::FromRow;
use shardid_pg::subtransaction::attempt;
use shardid_pg::value::{Bytes, Value};
use shardid_pg::{settings, text, wait};

use crate::dblink::Handle;
use crate::pg;

/// Whatever the remote role's defaults are, our statements run to the end and commit durably.
/// Closing the link ends a running one: unlike a cancel request, that cannot hang.
const SESSION: &str = "
    SET search_path = pg_catalog, pg_temp; SET statement_timeout = 0;
    SET idle_in_transaction_session_timeout = 0; SET idle_session_timeout = 0;
    SET default_transaction_isolation = 'read committed'; SET client_min_messages = error;
    SET client_connection_check_interval = '100ms';
    SELECT set_config('synchronous_commit', coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on'), false)";

/// The caller's settings that hold there too. With the second, both sides print and read strings alike.
const PASSED_ON: [&CStr; 2] = [c"lock_timeout", c"standard_conforming_strings"];

/// Its errors name the server. It is as good as new after one that the server raised.
pub struct Link {
    pub(crate) handle: Handle,
    /// What to call the other side in an error.
    subject: String,
    /// How long any one result may take.
    timeout: Option<Duration>,
    /// Something was sent whose results have not all been read.
    is_pending: Cell<bool>,
    passed_on: RefCell<String>,
    /// The number of each statement that is prepared there.
    prepared: RefCell<HashMap<String, usize>>,
}

impl Link {
    pub(crate) fn new(subject: String, timeout: Option<Duration>) -> Result<Self, Error> {
        // A superuser connects with no password, and the map says where to.
        Extension::find().refuse_superuser(&format!("connect to {subject}"));
        Ok(Self {
            handle: Handle::new()?,
            subject,
            timeout,
            is_pending: Cell::new(true),
            passed_on: RefCell::default(),
            prepared: RefCell::default(),
        })
    }

    pub(crate) fn connect(
        &self,
        destination: &str,
        timeout: Option<Duration>,
    ) -> Result<(), Error> {
        let connect = || self.handle.connect(destination);
        // From PostgreSQL 16 connecting can be cancelled, but no longer heeds `connect_timeout`.
        let outcome = match timeout.filter(|_| pgrx::pg_sys::PG_MAJORVERSION_NUM >= 16) {
            Some(timeout) => pg::attempt_within(timeout, connect).unwrap_or_else(|| {
                let code =
                    pgrx::PgSqlErrorCode::ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION;
                Err(Error::new(code, "could not establish connection").detail("timeout expired"))
            }),
            None => attempt(connect),
        };
        outcome.map_err(|error| self.blame(error))?;
        self.run(SESSION)?;
        self.pass_on_settings()
    }

    pub(crate) fn pass_on_settings(&self) -> Result<(), Error> {
        let set =
            |name: &CStr| format!("SET {} = {};", name.to_string_lossy(), settings::get(name));
        let wanted = PASSED_ON.map(set).concat();
        if *self.passed_on.borrow() != wanted {
            self.run(&wanted)?;
            self.passed_on.replace(wanted);
        }
        Ok(())
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.is_pending.get()
    }

    /// Runs statements, of which each is a command or returns one row of one column.
    pub fn run(&self, sql: &str) -> Result<(), Error> {
        self.send(text::encode(sql))?;
        while !self.next_result::<()>()?.is_empty() {}
        self.is_pending.set(false);
        Ok(())
    }

    pub fn query<R: FromRow>(&self, sql: &str, parameters: &[Value]) -> Result<Vec<R>, Error> {
        self.start(sql, parameters)?;
        self.receive(1)
    }

    /// Starts one statement, for `receive` to finish.
    pub fn start(&self, sql: &str, parameters: &[Value]) -> Result<(), Error> {
        if parameters.is_empty() {
            return self.send(text::encode(sql));
        }
        self.start_prepared(&[(sql, parameters)])
    }

    /// Starts statements that run as one transaction. Each is prepared, and stays so.
    pub fn start_prepared(&self, statements: &[(&str, &[Value])]) -> Result<(), Error> {
        self.prepare(statements)?;
        let execute = |(sql, parameters): &(&str, &[Value])| {
            let command = format!("EXECUTE shardid_{}", self.prepared.borrow()[*sql]);
            [
                command.into_bytes(),
                parenthesised(parameters.iter().map(Value::literal)),
                b";".into(),
            ]
        };
        self.send(statements.iter().flat_map(execute).flatten().collect())
    }

    /// The rows of all the statements that were started together.
    pub fn receive<R: FromRow>(&self, statements: usize) -> Result<Vec<R>, Error> {
        let mut rows = Vec::new();
        // One more result, which is empty, frees the connection.
        for _ in 0..=statements {
            rows.extend(self.next_result()?);
        }
        self.is_pending.set(false);
        Ok(rows)
    }

    fn prepare(&self, statements: &[(&str, &[Value])]) -> Result<(), Error> {
        if self.prepared.borrow().len() >= MAX_PLANS {
            self.run("DEALLOCATE ALL")?;
            self.prepared.borrow_mut().clear();
        }
        let (mut commands, mut added) = (String::new(), HashMap::new());
        for (sql, parameters) in statements {
            if !self.prepared.borrow().contains_key(*sql) && !added.contains_key(*sql) {
                let number = next_number();
                let types = parenthesised(parameters.iter().map(|it| it.type_name().into()));
                commands +=
                    &format!("PREPARE shardid_{number} {} AS {sql}\n;", text::decode(&types));
                added.insert(sql.to_string(), number);
            }
        }
        if !added.is_empty() {
            self.run(&commands)?;
            self.prepared.borrow_mut().extend(added);
        }
        Ok(())
    }

    fn send(&self, sql: Bytes) -> Result<(), Error> {
        self.is_pending.set(true);
        attempt(|| self.handle.send(sql)).map_err(|error| self.blame(error))
    }

    fn next_result<R: FromRow>(&self) -> Result<Vec<R>, Error> {
        attempt(|| self.wait_for_result()).map_err(|error| {
            // A statement that failed is the last, and only the empty result is left.
            if !error.is(ERRCODE_CONNECTION_FAILURE) {
                let rest = attempt(|| self.wait_for_result::<()>());
                self.is_pending.set(!rest.is_ok_and(|rows| rows.is_empty()));
            }
            self.blame(error)
        })
    }

    fn wait_for_result<R: FromRow>(&self) -> Vec<R> {
        if !wait::poll(self.timeout, || !self.handle.is_busy()) {
            let waited = self.timeout.unwrap_or_default();
            Error::new(ERRCODE_CONNECTION_FAILURE, format!("no answer in {waited:?}")).raise();
        }
        self.handle.result()
    }

    pub(crate) fn blame(&self, error: Error) -> Error {
        error.about(&self.subject)
    }
}

/// No name is used twice, since a batch that fails may have prepared its first statements.
fn next_number() -> usize {
    static LAST: shardid_pg::BackendLocal<Cell<usize>> =
        shardid_pg::BackendLocal::new(Cell::new(0));
    LAST.set(LAST.get() + 1);
    LAST.get()
}

/// SQL has no empty list.
fn parenthesised(items: impl Iterator<Item = Bytes>) -> Bytes {
    let list = items.collect::<Vec<_>>().join(&b',');
    if list.is_empty() { list } else { [b"(", &list[..], b")"].concat() }
}
