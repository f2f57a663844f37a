//! A database for each test, on one server that the tests of a binary share.
//!
//! A test needs a `Server` of its own to stop it, crash it, copy it or move its clock, and to
//! change or use up what is server-wide. Here, `pg_locks` and `pg_stat_activity` show other tests
//! too: filter them by process, or use `Database::wait_until_blocked`.

use std::ops::Deref;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::{fs, thread};

use crate::edition::create_database_owner;
use crate::server::check_log;
use crate::{Connection, Database, Edition, Server, server_user_command};

struct SharedServer {
    server: Server,
    _watchdog: Child,
}

static SHARED: LazyLock<SharedServer> = LazyLock::new(|| {
    let mut server = Server::builder()
        .set("max_connections = 300\nmax_worker_processes = 64\nmax_parallel_workers = 48")
        .set("log_line_prefix = '%m [%p] %d '")
        .initialise();
    let _watchdog = watchdog(&server);
    server.resume();
    create_database_owner(&mut server.connect());
    check_log(server.port, &server.log());
    SharedServer { server, _watchdog }
});

/// A static is never dropped, and a killed process drops nothing. So a shell waits for the end of
/// a pipe that only this process holds, and then stops and removes the server. Its own process
/// group keeps Ctrl-C from it.
fn watchdog(server: &Server) -> Child {
    server_user_command("sh")
        .args(["-c", r#"read -r _; "$1" stop -m immediate -D "$2"; rm -rf "$3""#, "watchdog"])
        .args([server.bindir().join("pg_ctl"), server.data_directory(), server.home().into()])
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .expect("sh runs")
}

/// Held by the one test that may have roles.
static ROLES: Mutex<()> = Mutex::new(());

/// Those that `initdb` makes have lower OIDs.
const CREATED_ROLES: &str = "pg_roles WHERE oid >= 16384 AND rolname <> 'database_owner'";

/// Within the server, since a role made in a database of another encoding has a name that is not UTF-8.
fn drop_roles(db: &mut Connection) {
    db.run(&format!(
        "DO $$ DECLARE created regrole; BEGIN
             FOR created IN SELECT oid FROM {CREATED_ROLES} LOOP EXECUTE 'DROP ROLE ' || created; END LOOP;
         END $$"
    ));
}

#[track_caller]
fn assert_no_roles(db: &mut Connection) {
    let roles: i64 = db.value(&format!("SELECT count(*) FROM {CREATED_ROLES}"));
    assert_eq!(roles, 0, "a test created a role without calling with_roles()");
}

/// Dropped with its siblings when the test ends, which then fails if the log shows trouble.
pub struct TestDatabase {
    database: Database,
    log_start: usize,
    roles: Option<MutexGuard<'static, ()>>,
}

impl TestDatabase {
    /// A database with the extension created.
    pub fn create() -> Self {
        Self::with(Edition::Extension)
    }

    pub fn with(edition: Edition) -> Self {
        let database = Self::bare_for(edition);
        database.connect().run(&edition.installer());
        database
    }

    pub fn create_bare() -> Self {
        Self::bare_for(Edition::Extension)
    }

    /// An empty database that belongs to the edition's role.
    pub fn bare_for(edition: Edition) -> Self {
        static NUMBER: AtomicU32 = AtomicU32::new(1);
        let server = &SHARED.server;
        let name = format!("test{}", NUMBER.fetch_add(1, Ordering::Relaxed));
        let (home, log_start) = (server.home().join(&name), server.log().len());
        let role = edition.role();
        server.connect().run(&format!("CREATE DATABASE {name} TEMPLATE template0 OWNER {role}"));
        let database = Database { home, role, ..server.named(&name) };
        // Made by the server's user, so that the watchdog can empty it.
        crate::output_of(server_user_command("mkdir").arg(database.home()));
        Self { database, log_start, roles: None }
    }

    /// Lets the test create roles, under any name. Roles belong to the whole server, so such tests
    /// take turns, and each one's roles are dropped after it. Call it once in a test.
    pub fn with_roles(mut self) -> Self {
        self.roles = Some(ROLES.lock().unwrap_or_else(PoisonError::into_inner));
        assert_no_roles(&mut SHARED.server.connect());
        self
    }

    /// A setting, as `name = value`, for connections made from now on.
    pub fn set(self, line: &str) -> Self {
        let (name, value) = line.split_once('=').expect("a name and a value");
        let value = value.trim().trim_matches('\'');
        SHARED
            .server
            .connect()
            .run(&format!("ALTER DATABASE {} SET {name} = '{value}'", self.name));
        self
    }

    /// What the server has logged since this database was created, for any test.
    pub fn log(&self) -> String {
        let log = SHARED.server.log();
        log.get(self.log_start..).unwrap_or(&log).into()
    }

    fn remove(&self) {
        let mut db = SHARED.server.connect();
        for name in db.column::<String>(&format!(
            "SELECT quote_ident(datname) FROM pg_database WHERE datname ~ '^{}(_|$)'",
            self.name
        )) {
            db.run(&format!("DROP DATABASE {name} WITH (FORCE)"));
        }
        fs::remove_dir_all(self.home()).expect("the directory is ours");
        if self.roles.is_some() {
            drop_roles(&mut db);
        } else if let Ok(_no_test_has_roles) = ROLES.try_lock() {
            assert_no_roles(&mut db);
        }
    }
}

impl Deref for TestDatabase {
    type Target = Database;

    fn deref(&self) -> &Database {
        &self.database
    }
}

impl Drop for TestDatabase {
    fn drop(&mut self) {
        // On a thread of its own, since a second panic in a failing test would abort them all.
        let is_removed = thread::scope(|scope| scope.spawn(|| self.remove()).join().is_ok());
        check_log(self.port, &self.log());
        assert!(is_removed || thread::panicking(), "cannot clean up after {}", self.name);
    }
}
