//! Opening links, keeping some between calls, and closing the rest whatever happens.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use pgrx::pg_sys::Oid;
use shardid_core::server::ServerName;
use shardid_pg::error::{Error, OrRaise};
use shardid_pg::subtransaction::attempt_then;
use shardid_pg::value::Bytes;
use shardid_pg::{BackendLocal, session, wait};

use crate::dblink::ForeignServer;
use crate::identity;
use crate::link::Link;

/// A link, and if it is to be kept, for whom.
struct Entry {
    link: Rc<Link>,
    key: Option<Key>,
}

#[derive(PartialEq)]
struct Key {
    /// Each role has a user mapping, and so a connection, of its own.
    user: Oid,
    server: ServerName,
    /// The foreign server's options when the link was opened.
    options: Bytes,
}

// Neither is borrowed across a call into PostgreSQL.
static IN_USE: BackendLocal<RefCell<Vec<Entry>>> = BackendLocal::new(RefCell::new(Vec::new()));
static IDLE: BackendLocal<RefCell<Vec<Entry>>> = BackendLocal::new(RefCell::new(Vec::new()));

/// Attempts `work`, then closes the links that it opened, even after a cancel. That rolls back
/// their open transactions. A pooled link is kept instead, unless a statement is still running.
pub fn try_scope<T>(work: impl FnOnce() -> T) -> Result<T, Error> {
    let outer = IN_USE.borrow().len();
    attempt_then(work, |_| {
        let entries = IN_USE.borrow_mut().split_off(outer);
        let (kept, others): (Vec<Entry>, Vec<Entry>) =
            entries.into_iter().partition(|it| it.key.is_some() && !it.link.is_pending());
        IDLE.borrow_mut().extend(kept);
        wait::uninterrupted(|| others.iter().for_each(|entry| entry.link.close()));
    })
}

/// Like `try_scope`, but raises any error.
pub fn scope<T>(work: impl FnOnce() -> T) -> T {
    try_scope(work).or_raise()
}

#[derive(Clone, Copy, Default)]
pub struct Options {
    /// How long connecting, or any one statement, may take.
    pub timeout: Option<Duration>,
    /// The database has yet to join the cluster, so there is no identity to check.
    pub is_joining: bool,
}

/// A link that the enclosing scope closes. `local` is this database, by way of the network.
pub fn open(server: &ServerName, options: Options) -> Result<Rc<Link>, Error> {
    let foreign = ForeignServer::require(server.foreign_server())?;
    let timeout = options.timeout.into_iter().chain(foreign.connect_timeout).min();
    let link = register(format!("server \"{server}\""), options.timeout)?;
    identity::require_own_address(server)?;
    link.connect(server.foreign_server(), timeout)?;
    if !options.is_joining {
        identity::verify(&link, server)?;
    }
    Ok(link)
}

/// A link to whatever a connection string leads to, which errors call `subject`.
pub fn open_address(subject: &str, connection_string: &str) -> Result<Rc<Link>, Error> {
    let link = register(subject.into(), None)?;
    link.connect(connection_string, None)?;
    Ok(link)
}

/// The current role's link to a server, kept from an earlier scope if it is still sound.
/// Otherwise `open` makes one. It must be left outside any transaction.
pub fn pooled(
    server: &ServerName,
    open: impl FnOnce() -> Result<Rc<Link>, Error>,
) -> Result<Rc<Link>, Error> {
    let options = ForeignServer::require(server.foreign_server())?.options;
    let key = Key { user: session::user(), server: server.clone(), options };
    let is_mine = |entry: &mut Entry| {
        entry.key.as_ref().is_some_and(|it| (it.user, &it.server) == (key.user, server))
    };
    let idle = IDLE.borrow_mut().extract_if(.., is_mine).next();
    if let Some(Entry { link, key: old_key }) = idle {
        // Until it is given its key again, the scope will close it.
        IN_USE.borrow_mut().push(Entry { link: link.clone(), key: None });
        let is_current = old_key.as_ref() == Some(&key) && link.handle.is_sound();
        if is_current && link.pass_on_settings().is_ok() {
            return Ok(keep(link, key));
        }
    }
    Ok(keep(open()?, key))
}

fn keep(link: Rc<Link>, key: Key) -> Rc<Link> {
    if let Some(entry) = IN_USE.borrow_mut().iter_mut().rfind(|it| Rc::ptr_eq(&it.link, &link)) {
        entry.key = Some(key);
    }
    link
}

/// Hands a link to the scope before it connects, so that nothing can come between the two.
fn register(subject: String, timeout: Option<Duration>) -> Result<Rc<Link>, Error> {
    let link = Rc::new(Link::new(subject, timeout)?);
    IN_USE.borrow_mut().push(Entry { link: link.clone(), key: None });
    Ok(link)
}
