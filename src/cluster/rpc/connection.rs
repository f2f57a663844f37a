//! Running SQL on a server of the cluster, which may be this database.

use std::marker::PhantomData;
use std::rc::Rc;
use std::time::Duration;

use shardid_core::server::ServerName;
use shardid_pg::error::{Error, OrRaise};
use shardid_pg::row::{self, FromRow};
use shardid_pg::subtransaction::attempt;
use shardid_pg::value::Value;
use shardid_pg::{plan, spi};
use shardid_remote::{Link, Options, blockers};

use super::foreign;
use crate::cluster::lock_retry;

/// The enclosing `shardid_remote::scope` closes it.
pub enum Connection {
    /// This database, inside the current transaction.
    InProcess,
    Remote(Rc<Link>),
}

/// A statement whose one row is an `R`.
pub struct Query<R> {
    pub sql: String,
    result: PhantomData<R>,
}

impl<R> Query<R> {
    pub fn new(sql: String) -> Self {
        Self { sql, result: PhantomData }
    }
}

impl Connection {
    /// Stays in this transaction if the server is this database.
    pub fn to(server: &ServerName) -> Self {
        if server.is_local() { Self::InProcess } else { Self::separate(server) }
    }

    /// A session of its own, on this database too.
    pub fn separate(server: &ServerName) -> Self {
        Self::open(server, Options::default()).or_raise()
    }

    pub fn open(server: &ServerName, options: Options) -> Result<Self, Error> {
        shardid_remote::open(server, options)
            .map(Self::Remote)
            .map_err(|error| error.or_hint(foreign::connection_hint(server)))
    }

    /// Runs statements, of which each is a command or returns one row of one column.
    pub fn try_run(&self, sql: &str) -> Result<(), Error> {
        match self {
            Self::InProcess => attempt(|| spi::run(sql, &[])),
            Self::Remote(link) => link.run(sql),
        }
    }

    pub fn run(&self, sql: &str) {
        self.try_run(sql).or_raise();
    }

    /// Runs statements that lock `table` as one transaction, giving way to traffic.
    pub fn run_with_lock_retry(&self, table: &str, sql: &str) {
        const HOLDERS: &str = "
            SELECT ARRAY(SELECT coalesce(pid, 0)::bigint FROM pg_locks JOIN pg_database d ON d.oid = database
                         WHERE granted AND datname = current_database() AND relation::regclass::text = $1)";
        lock_retry::retry_naming(
            table,
            || self.oldest_of(HOLDERS, &[table.into()]),
            |timeout| self.run(&format!("{}; {sql}", timeout.statement())),
        );
    }

    /// Describes the oldest transaction among the processes whose IDs a query returns as one array.
    pub fn oldest_of(&self, processes: &str, parameters: &[Value]) -> Option<String> {
        self.row::<()>("SELECT pg_stat_clear_snapshot()::text", &[]);
        let pids: Vec<i64> = self.row(processes, parameters);
        self.rows(blockers::OLDEST, &[pids[..].into()]).pop()
    }

    /// Runs `work`, during which another server may take at most `timeout` over any one statement.
    pub fn within<T>(&self, timeout: Duration, work: impl FnOnce() -> T) -> T {
        match self {
            Self::InProcess => work(),
            Self::Remote(link) => link.within(timeout, work),
        }
    }

    pub fn rows<R: FromRow>(&self, sql: &str, parameters: &[Value]) -> Vec<R> {
        match self {
            Self::InProcess => {
                // What the step reads afterwards must be as new as this.
                spi::use_fresh_snapshots();
                plan::query(sql, parameters)
            }
            Self::Remote(link) => link.query(sql, parameters).or_raise(),
        }
    }

    /// The row of a query that always has one.
    pub fn row<R: FromRow>(&self, sql: &str, parameters: &[Value]) -> R {
        row::only(self.rows(sql, parameters))
    }

    /// Whether a query of one boolean has a row, and it is true.
    pub fn holds(&self, sql: &str, parameters: &[Value]) -> bool {
        self.rows::<Option<bool>>(sql, parameters) == [Some(true)]
    }

    pub fn call<R: FromRow>(&self, query: &Query<R>) -> R {
        self.row(&query.sql, &[])
    }
}

/// The result of each connection's query. They are worked out at the same time.
pub fn in_parallel<R: FromRow>(jobs: &[(&Connection, &Query<R>)]) -> Vec<R> {
    for (connection, query) in jobs {
        if let Connection::Remote(link) = connection {
            link.start(&query.sql, &[]).or_raise();
        }
    }
    let finish = |(connection, query): &(&Connection, &Query<R>)| match connection {
        Connection::InProcess => connection.call(query),
        Connection::Remote(link) => row::only(link.receive(1).or_raise()),
    };
    jobs.iter().map(finish).collect()
}
