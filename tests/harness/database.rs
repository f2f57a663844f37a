//! The ways to reach one database: connections, client programs, dumps.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Barrier;
use std::thread;

use crate::process::forget_connection_variables;
use crate::{Connection, output_of};

/// A `TestDatabase` dereferences to this, and so does a `Server`, for its database `postgres`.
#[derive(Clone)]
pub struct Database {
    pub port: u16,
    pub name: String,
    /// Whom connections and client programs log in as.
    pub(crate) role: &'static str,
    pub(crate) bindir: PathBuf,
    pub(crate) home: PathBuf,
}

impl Database {
    /// A directory for the test's files.
    pub fn home(&self) -> &Path {
        &self.home
    }

    pub fn bindir(&self) -> &Path {
        &self.bindir
    }

    /// Connects as the superuser, or for the plain edition as the database's ordinary owner.
    pub fn connect(&self) -> Connection {
        self.connect_as(self.role)
    }

    pub fn superuser(&self) -> Connection {
        self.connect_as("postgres")
    }

    pub fn connect_as(&self, role: &str) -> Connection {
        self.try_connect_as(role).unwrap_or_else(|error| panic!("cannot connect: {error:?}"))
    }

    pub fn try_connect_as(&self, role: &str) -> Result<Connection, postgres::Error> {
        Ok(Connection { client: self.client_config().user(role).connect(postgres::NoTls)? })
    }

    /// Creates role `app` with no privileges, and connects as it.
    pub fn ordinary_role(&self) -> Connection {
        self.superuser().run("CREATE ROLE app LOGIN");
        self.connect_as("app")
    }

    pub fn client_config(&self) -> postgres::Config {
        let mut config = postgres::Config::new();
        config.host("127.0.0.1").port(self.port).user(self.role).dbname(&self.name);
        config
    }

    /// One of PostgreSQL's client programs, or any other given by its full path, pointed here.
    pub fn client(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(self.bindir.join(program));
        forget_connection_variables(&mut command);
        command.envs([("PGHOST", "127.0.0.1"), ("PGUSER", self.role), ("PGDATABASE", &self.name)]);
        command.env("PGPORT", self.port.to_string());
        command
    }

    /// Another database of the same server.
    pub(crate) fn named(&self, name: &str) -> Self {
        Self { name: name.into(), ..self.clone() }
    }

    /// Creates an empty database that lasts as long as this one, with options of `CREATE DATABASE`.
    pub fn sibling(&self, suffix: &str, options: &str) -> Self {
        let name = format!("{}_{suffix}", self.name);
        let owner = if options.contains("OWNER") { "" } else { &format!("OWNER {}", self.role) };
        self.superuser()
            .run(&format!(r#"CREATE DATABASE "{name}" TEMPLATE template0 {owner} {options}"#));
        self.named(&name)
    }

    /// Dumps this database, restores it in parallel as a sibling, and connects to that.
    pub fn restored_copy(&self) -> Connection {
        self.restored_part(&[])
    }

    /// The same, with more options for `pg_dump`.
    pub fn restored_part(&self, options: &[&str]) -> Connection {
        let (dump, copy) = (self.home.join("dump"), self.sibling("copy", ""));
        output_of(self.client("pg_dump").args(options).args(["-Fc", "-f"]).arg(&dump));
        let restore = ["--exit-on-error", "-j2", "-d", &copy.name];
        output_of(self.client("pg_restore").args(restore).arg(&dump));
        copy.connect()
    }

    /// Polls until this many clients of this database wait for a lock. It has a connection of its
    /// own, because `pg_stat_activity` stands still within a transaction.
    #[track_caller]
    pub fn wait_until_blocked(&self, clients: usize) {
        self.superuser().wait_until(&format!(
            "SELECT count(*) = {clients} FROM pg_locks JOIN pg_stat_activity USING (pid)
             WHERE NOT granted AND datname = current_database() AND backend_type = 'client backend'"
        ));
    }

    /// Runs `work` on `count` connections at once, giving each its number.
    pub fn at_once<T: Send>(
        &self,
        count: usize,
        work: impl Fn(usize, &mut Connection) -> T + Sync,
    ) -> Vec<T> {
        let (start, work) = (&Barrier::new(count), &work);
        let connections: Vec<Connection> = (0..count).map(|_| self.connect()).collect();
        thread::scope(|scope| {
            let spawn = |(number, mut db)| {
                scope.spawn(move || {
                    start.wait();
                    work(number, &mut db)
                })
            };
            let threads: Vec<_> = connections.into_iter().enumerate().map(spawn).collect();
            threads.into_iter().map(|thread| thread.join().expect("the work succeeds")).collect()
        })
    }
}
