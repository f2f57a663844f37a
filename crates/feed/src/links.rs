//! Running statements on the other servers, which need shardid but not this extension.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::rc::Rc;
use std::time::Instant;

use pgrx::PgSqlErrorCode::ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION;
use shardid_core::server::ServerName;
use shardid_pg::BackendLocal;
use shardid_pg::error::{Error, OrRaise, UNKNOWN_OBJECT};
use shardid_pg::row::FromRow;
use shardid_pg::value::Value;
use shardid_remote::{Link, Options};

use crate::statement::{Call, PLANNER, Statement};

/// A server that took some time to fail is left alone for this many times as long.
const BACK_OFF: u32 = 3;

/// Whoever delivers runs three statements on every shard, over and over. With room for fewer,
/// each would be dropped before its next use.
const PLANS_FOR_DELIVERY: usize = 4096;

/// The servers that could not be reached and when to try each again, while someone wants that remembered.
static UNREACHABLE: BackendLocal<RefCell<Option<BTreeMap<ServerName, Instant>>>> =
    BackendLocal::new(RefCell::new(None));

/// While it lives, a server that failed one connection is not waited for again.
pub struct FailFast(());

impl FailFast {
    pub fn begin() -> Self {
        UNREACHABLE.replace(Some(BTreeMap::new()));
        Self(())
    }

    /// Gives another try to those that have been left alone for long enough.
    pub fn expire(&self) {
        if let Some(servers) = UNREACHABLE.borrow_mut().as_mut() {
            servers.retain(|_, next_try| *next_try > Instant::now());
        }
    }
}

impl Drop for FailFast {
    fn drop(&mut self) {
        UNREACHABLE.replace(None);
    }
}

/// It needs an enclosing `shardid_remote::scope`, in which each call gives another link.
pub fn to(server: &ServerName) -> Rc<Link> {
    shardid_remote::pooled(server, || open(server)).unwrap_or_else(|error| {
        if shardid_remote::has_foreign_server(server.as_str()) {
            error.raise();
        }
        Error::new(
            UNKNOWN_OBJECT,
            format!("this database has no connection to server \"{server}\""),
        )
        .hint("Call the feed's functions on the coordinator.")
        .raise()
    })
}

/// Starts the calls, which the server runs as one transaction, and returns what waits for their rows.
pub fn start<R: FromRow>(
    link: Rc<Link>,
    statement: &Statement<R>,
    calls: &[&Call],
) -> impl FnOnce() -> Vec<R> + use<R> {
    if statement.is_delivery() {
        link.keep_prepared(PLANS_FOR_DELIVERY);
    }
    let texts: Vec<String> = calls.iter().map(|(shard, _)| statement.sql(*shard)).collect();
    let statements: Vec<(&str, &[Value])> =
        texts.iter().zip(calls).map(|(sql, (_, parameters))| (&sql[..], &parameters[..])).collect();
    link.start_prepared(&statements).or_raise();
    let count = calls.len();
    move || link.receive(count).or_raise()
}

fn open(server: &ServerName) -> Result<Rc<Link>, Error> {
    if UNREACHABLE.borrow().iter().any(|servers| servers.contains_key(server)) {
        return Err(Error::new(
            ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION,
            format!("server \"{server}\": the last attempt to connect failed"),
        ));
    }
    let started = Instant::now();
    let link = shardid_remote::open(server, Options::default()).inspect_err(|_| {
        if let Some(servers) = UNREACHABLE.borrow_mut().as_mut() {
            servers.insert(server.clone(), Instant::now() + started.elapsed() * BACK_OFF);
        }
    })?;
    let set = |(name, value): &(&CStr, &CStr)| {
        format!("SET {} = {};", name.to_string_lossy(), value.to_string_lossy())
    };
    // Planning a statement would cost the other server more than running it.
    let settings = PLANNER.iter().chain(&[(c"plan_cache_mode", c"force_generic_plan")]);
    link.run(&settings.map(set).collect::<String>())?;
    Ok(link)
}
