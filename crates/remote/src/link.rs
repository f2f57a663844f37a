//! A connection to another server. Each statement commits by itself unless it is inside a `BEGIN`.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::ffi::CStr;
use std::time::{Duration, Instant};

use pgrx::PgSqlErrorCode::ERRCODE_CONNECTION_FAILURE;
use shardid_pg::error::{Error, OrRaise};
use shardid_pg::extension::Extension;
use shardid_pg::plan::MAX_PLANS;
use shardid_pg::row::{self, FromRow};
use shardid_pg::subtransaction::{attempt, attempt_then};
use shardid_pg::value::{Bytes, Value};
use shardid_pg::{settings, text, wait};

use crate::dblink::Handle;
use crate::{blockers, pg};

/// Whatever the remote role's defaults are, our statements run to the end and commit durably.
/// Closing the link ends a running one: unlike a cancel request, that cannot hang.
const SESSION: &str = "
    SET search_path = pg_catalog, pg_temp; SET statement_timeout = 0;
    SET idle_in_transaction_session_timeout = 0; SET idle_session_timeout = 0;
    SET default_transaction_isolation = 'read committed'; SET client_min_messages = error;
    SET client_connection_check_interval = '100ms';
    SELECT CASE WHEN current_setting('transaction_timeout', true) <> '0' THEN set_config('transaction_timeout', '0', false) END;
    SELECT set_config('synchronous_commit', coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on'), false)";

/// The caller's settings that hold there too. With the second, both sides print and read strings alike.
const PASSED_ON: [&CStr; 2] = [c"lock_timeout", c"standard_conforming_strings"];

/// How long connecting may take, unless the foreign server has a `connect_timeout`.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A statement may take hours, so after this long we ask over a second connection whether it still runs.
const PROBE_INTERVAL: Duration = Duration::from_secs(5);
/// A server that has no free connection refuses a probe, but so does a network that has lost it.
const MOST_REFUSALS: u32 = 12;

/// Its errors name the server. It is as good as new after one that the server raised.
pub struct Link {
    pub(crate) handle: Handle,
    /// What to call the other side in an error.
    subject: String,
    /// How long any one result may take.
    timeout: Cell<Option<Duration>>,
    peer: OnceCell<Peer>,
    /// Something was sent whose results have not all been read.
    is_pending: Cell<bool>,
    passed_on: RefCell<String>,
    /// The number of each statement that is prepared there.
    prepared: RefCell<HashMap<String, usize>>,
    most_prepared: Cell<usize>,
}

/// What a second connection finds of a statement.
enum Probe {
    Running,
    Ended,
    Refused,
    Unanswered,
}

/// The backend at the other end, and how it was reached.
struct Peer {
    destination: String,
    connect_timeout: Duration,
    pid: i64,
}

impl Link {
    pub(crate) fn new(subject: String, timeout: Option<Duration>) -> Result<Self, Error> {
        // A superuser connects with no password, and the map says where to.
        Extension::find().refuse_superuser(&format!("connect to {subject}"));
        Ok(Self {
            handle: Handle::new()?,
            subject,
            timeout: Cell::new(timeout),
            peer: OnceCell::new(),
            is_pending: Cell::new(true),
            passed_on: RefCell::default(),
            prepared: RefCell::default(),
            most_prepared: Cell::new(MAX_PLANS),
        })
    }

    pub(crate) fn connect(
        &self,
        destination: &str,
        timeout: Option<Duration>,
    ) -> Result<(), Error> {
        let timeout = timeout.unwrap_or(CONNECT_TIMEOUT);
        let connect = || self.handle.connect(destination);
        // From PostgreSQL 16 connecting can be cancelled, but no longer heeds `connect_timeout`.
        let outcome = if pgrx::pg_sys::PG_MAJORVERSION_NUM >= 16 {
            pg::attempt_within(timeout, connect).unwrap_or_else(|| {
                let code =
                    pgrx::PgSqlErrorCode::ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION;
                Err(Error::new(code, "could not establish connection").detail("timeout expired"))
            })
        } else {
            pg::attempt_with_connect_timeout(timeout, connect)
        };
        outcome.map_err(|error| self.blame(error))?;
        let pid = self.within(timeout, || {
            self.run(SESSION)?;
            self.pass_on_settings()?;
            self.query("SELECT pg_backend_pid()", &[])
        })?;
        let destination = destination.into();
        _ = self.peer.set(Peer { destination, connect_timeout: timeout, pid: row::only(pid) });
        Ok(())
    }

    /// A second cancel must not leave a link open: it may have another role's login.
    pub(crate) fn close(&self) {
        // It fails only if dblink has been dropped or forbidden since.
        wait::uninterrupted(|| _ = attempt(|| self.handle.disconnect()));
    }

    /// Runs `work`, during which any one result may take at most `timeout`.
    pub fn within<T>(&self, timeout: Duration, work: impl FnOnce() -> T) -> T {
        let usual = self.timeout.replace(Some(timeout));
        let result = work();
        self.timeout.set(usual);
        result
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

    /// From now on, keeps this many statements prepared.
    pub fn keep_prepared(&self, count: usize) {
        self.most_prepared.set(count);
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
        if self.prepared.borrow().len() >= self.most_prepared.get() {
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
        let (timeout, is_ready) = (self.timeout.get(), || !self.handle.is_busy());
        let limit = timeout.unwrap_or(PROBE_INTERVAL);
        let mut refusals = 0;
        while !wait::poll(Some(limit), is_ready) {
            let peer = self.peer.get().filter(|_| timeout.is_none());
            let is_lost = match peer.map(|peer| self.probe(peer)) {
                None | Some(Probe::Unanswered) => true,
                // Its result may be on the way.
                Some(Probe::Ended) => !wait::poll(Some(limit), is_ready),
                Some(Probe::Refused) => {
                    refusals += 1;
                    refusals > MOST_REFUSALS
                }
                Some(Probe::Running) => {
                    refusals = 0;
                    false
                }
            };
            if is_lost && !is_ready() {
                Error::new(ERRCODE_CONNECTION_FAILURE, format!("no answer in {limit:?}"))
                    .hint("Check that the server is running, and that the network reaches it.")
                    .raise();
            }
        }
        self.handle.result()
    }

    /// Also tells the client what the statement is waiting for.
    fn probe(&self, peer: &Peer) -> Probe {
        const BLOCKERS: &str = "SELECT pg_blocking_pids(pid)::bigint[] FROM pg_stat_activity WHERE pid = $1 AND state NOT LIKE 'idle%'";
        let probe = Self::new(self.subject.clone(), Some(peer.connect_timeout)).or_raise();
        let ask = || {
            probe.connect(&peer.destination, Some(peer.connect_timeout)).or_raise();
            let found: Vec<Vec<i64>> = probe.query(BLOCKERS, &[peer.pid.into()]).or_raise();
            let Some(pids) = found.first() else { return Probe::Ended };
            for blocker in probe.query::<String>(blockers::OLDEST, &[pids[..].into()]).or_raise() {
                pgrx::notice!("waiting for {blocker} on {}", self.subject);
            }
            Probe::Running
        };
        let start = Instant::now();
        attempt_then(ask, |_| probe.close()).unwrap_or_else(|_| {
            if start.elapsed() < peer.connect_timeout / 2 {
                Probe::Refused
            } else {
                Probe::Unanswered
            }
        })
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
