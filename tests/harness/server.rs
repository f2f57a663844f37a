//! One server's life: made, started, crashed, copied, and given a clock of its own.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::edition::create_database_owner;
use crate::process::{Frozen, server_user_directory};
use crate::{Connection, Database, Edition, free_port, output_of, server_user_command, wait_until};

#[derive(Clone)]
pub struct Builder {
    edition: Edition,
    bindir: PathBuf,
    settings: Vec<String>,
    initdb_options: Vec<String>,
    /// The variable that sets libfaketime's mode, if it is used.
    fake_clock: Option<(&'static str, &'static str)>,
}

impl Builder {
    pub fn edition(mut self, edition: Edition) -> Self {
        self.edition = edition;
        self
    }

    /// A line of postgresql.conf.
    pub fn set(mut self, line: &str) -> Self {
        self.settings.push(line.into());
        self
    }

    pub fn initdb_option(mut self, option: &str) -> Self {
        self.initdb_options.push(option.into());
        self
    }

    /// Another installation than `SHARDID_BINDIR`.
    pub fn bindir(mut self, bindir: impl Into<PathBuf>) -> Self {
        self.bindir = bindir.into();
        self
    }

    /// Lets `set_clock` move the clock at once. Each reading of it then costs microseconds.
    pub fn fake_clock(mut self) -> Self {
        self.fake_clock = Some(("FAKETIME_NO_CACHE", "1"));
        self
    }

    /// A clock that stays so far off, as in `-10`. Use it for a cluster's servers: links run a timer, and when
    /// libfaketime reads the other clocks' file in a signal handler, it can corrupt the heap.
    pub fn shifted_clock(mut self, offset: &'static str) -> Self {
        self.fake_clock = Some(("FAKETIME", offset));
        self
    }

    /// A faster fake clock, whose steps reach each process within a second or two.
    pub fn lagging_fake_clock(mut self) -> Self {
        self.fake_clock = Some(("FAKETIME_CACHE_DURATION", "1"));
        self
    }

    /// Starts a server with its edition installed in database `postgres`.
    pub fn start(self) -> Server {
        let server = self.start_bare();
        server.connect().run(&server.builder.edition.installer());
        server
    }

    pub fn start_bare(self) -> Server {
        let is_usual = self.initdb_options.is_empty() && self.bindir == Server::builder().bindir;
        let mut server = if is_usual { self.copy_usual() } else { self.initialise() };
        server.resume();
        if server.builder.edition == Edition::Plain {
            let mut superuser = server.superuser();
            create_database_owner(&mut superuser);
            superuser.run(&format!("ALTER DATABASE postgres OWNER TO {}", server.role));
        }
        server
    }

    /// Like `initialise`, in a tenth of the time. Such servers have one system identifier.
    fn copy_usual(self) -> Server {
        static ARCHIVE: LazyLock<Vec<u8>> = LazyLock::new(|| {
            let first = Server::builder().initialise();
            let tar = server_user_command("tar").arg("-cC").arg(first.home()).arg("data").output();
            tar.ok().filter(|it| it.status.success()).expect("tar packs the directory").stdout
        });
        let (server, mut tar) = (Server::without_data(self), server_user_command("tar"));
        let mut tar =
            tar.arg("-xC").arg(server.home()).stdin(Stdio::piped()).spawn().expect("tar runs");
        tar.stdin.take().expect("a pipe").write_all(&ARCHIVE).expect("tar reads");
        assert!(tar.wait().expect("tar ends").success());
        server.configure(&server.builder.settings.join("\n"));
        server
    }

    /// Makes a server and leaves it stopped.
    pub fn initialise(self) -> Server {
        let server = Server::without_data(self);
        let mut initdb = server.server_program("initdb");
        initdb.args(["-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]);
        output_of(initdb.args(&server.builder.initdb_options).arg(server.data_directory()));
        // Killing a server loses what it has not written, but not what the kernel has not synced.
        server.configure("fsync = off\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\ntimezone = 'UTC'");
        server.configure(&server.builder.settings.join("\n"));
        server
    }
}

/// Stopped and deleted when dropped. It dereferences to its database `postgres`.
pub struct Server {
    database: Database,
    builder: Builder,
    _home: TempDir,
    postmaster: Option<Child>,
}

impl Server {
    pub fn builder() -> Builder {
        let bindir = std::env::var_os("SHARDID_BINDIR")
            .expect("SHARDID_BINDIR is unset: run this through make");
        Builder {
            edition: Edition::Extension,
            bindir: bindir.into(),
            settings: Vec::new(),
            initdb_options: Vec::new(),
            fake_clock: None,
        }
    }

    /// A server on default settings, with the extension created.
    pub fn start() -> Self {
        Self::builder().start()
    }

    fn without_data(builder: Builder) -> Self {
        let home = server_user_directory();
        let database = Database {
            port: free_port(),
            name: "postgres".into(),
            role: builder.edition.role(),
            bindir: builder.bindir.clone(),
            home: home.path().into(),
        };
        let server = Self { database, builder, _home: home, postmaster: None };
        server.set_clock("+0");
        server
    }

    pub fn data_directory(&self) -> PathBuf {
        self.home().join("data")
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.home().join("log")).unwrap_or_default()).into_owned()
    }

    /// Adds lines to postgresql.conf, for the next start or reload.
    pub fn configure(&self, lines: &str) {
        let file = File::options().append(true).open(self.data_directory().join("postgresql.conf"));
        writeln!(file.expect("postgresql.conf"), "{lines}").expect("postgresql.conf is writable");
    }

    /// In libfaketime's notation: `+0`, an offset in seconds such as `-3600`, or a frozen
    /// UTC time such as `2030-01-01 00:00:00.001`. Needs a fake clock.
    pub fn set_clock(&self, time: &str) {
        let draft = self.home().join("clock.new");
        fs::write(&draft, format!("{time}\n"))
            .and_then(|()| fs::rename(&draft, self.home().join("clock")))
            .expect("clock");
    }

    pub fn connect_as(&self, user: &str, database: &str) -> Connection {
        self.named(database).connect_as(user)
    }

    pub fn try_connect_as(
        &self,
        user: &str,
        database: &str,
    ) -> Result<Connection, postgres::Error> {
        self.named(database).try_connect_as(user)
    }

    /// One of PostgreSQL's programs, run as the owner of the data directory.
    pub fn server_program(&self, name: &str) -> Command {
        server_user_command(self.bindir().join(name))
    }

    /// Stops `old`, and starts this new server on its data by way of `pg_upgrade`.
    pub fn upgrade_from(&mut self, old: &mut Self) {
        old.stop();
        // It has no --no-sync before PostgreSQL 15.
        let mut upgrade = self.server_program("pg_upgrade");
        upgrade.current_dir(self.home()).args(["-U", "postgres", "-b"]).arg(old.bindir());
        output_of(upgrade.arg("-d").arg(old.data_directory()).arg("-D").arg(self.data_directory()));
        self.resume();
    }

    /// Starts a stopped server, and waits until it accepts connections.
    pub fn resume(&mut self) {
        assert!(self.postmaster.is_none(), "the server is running");
        let mut command = self.postgres_command();
        command.arg("-D").arg(self.data_directory()).args(["-p", &self.port.to_string()]);
        if let Some((mode, value)) = self.builder.fake_clock {
            command.env("LD_PRELOAD", "/usr/$LIB/faketime/libfaketime.so.1").env(mode, value);
            command.env("FAKETIME_TIMESTAMP_FILE", self.home().join("clock"));
            command.envs([("FAKETIME_DONT_FAKE_MONOTONIC", "1"), ("TZ", "UTC")]);
        }
        let log =
            File::options().create(true).append(true).open(self.home().join("log")).expect("a log");
        let mut postmaster = command
            .stdout(log.try_clone().expect("a log"))
            .stderr(log)
            .spawn()
            .expect("postgres runs");
        wait_until("the server is up", || {
            assert!(postmaster.try_wait().expect("a child").is_none(), "the server exited");
            self.is_up()
        });
        self.postmaster = Some(postmaster);
    }

    /// With `SHARDID_VALGRIND` set, the server runs under valgrind and reports into its log.
    fn postgres_command(&self) -> Command {
        if std::env::var_os("SHARDID_VALGRIND").is_none() {
            return self.server_program("postgres");
        }
        let mut command = server_user_command("valgrind");
        // A server built without USE_VALGRIND writes uninitialised padding by design.
        command.args([
            "-q",
            "--undef-value-errors=no",
            "--error-markers=VALGRIND-BEGIN,VALGRIND-END",
        ]);
        command.arg(self.bindir().join("postgres"));
        command
    }

    /// Whether this server, and not another on its port, answers.
    pub fn is_up(&self) -> bool {
        let Ok(mut connection) = self.try_connect_as("postgres", "postgres") else { return false };
        let directory = connection.client.query_one("SHOW data_directory", &[]);
        directory.is_ok_and(|row| Path::new(row.get::<_, &str>(0)) == self.data_directory())
    }

    /// A clean stop.
    pub fn stop(&mut self) {
        self.signal_and_wait(Signal::SIGINT);
    }

    /// An immediate stop: whatever was only in memory is lost.
    pub fn crash(&mut self) {
        self.signal_and_wait(Signal::SIGQUIT);
    }

    pub fn crash_and_recover(&mut self) {
        self.crash();
        self.resume();
    }

    fn signal_and_wait(&mut self, signal: Signal) {
        if let Some(mut postmaster) = self.postmaster.take() {
            kill(Pid::from_raw(postmaster.id().cast_signed()), signal)
                .expect("the postmaster is our child");
            postmaster.wait().expect("the postmaster is our child");
        }
    }

    /// Stops the postmaster and its children in their tracks, until the result is dropped.
    pub fn freeze(&self) -> Frozen {
        Frozen::family_of(self.postmaster.as_ref().expect("the server is running").id())
    }

    /// Kills one of this server's backends outright, and waits out the crash recovery that follows.
    pub fn kill_backend(&self, pid: i32) {
        let restarts = || self.log().matches("reinitializing").count();
        let before = restarts();
        kill(Pid::from_raw(pid), Signal::SIGKILL).expect("the backend is alive");
        wait_until("the server has recovered", || restarts() > before && self.is_up());
    }

    /// Starts a streaming standby, with the same kind of clock set to `clock`.
    pub fn standby(&self, clock: &str) -> Self {
        let mut standby = Self::without_data(self.builder.clone());
        let mut backup = standby.server_program("pg_basebackup");
        backup.args([
            "-h",
            "127.0.0.1",
            "-U",
            "postgres",
            "-p",
            &self.port.to_string(),
            "-R",
            "-c",
            "fast",
            "--no-sync",
        ]);
        output_of(backup.arg("-D").arg(standby.data_directory()));
        standby.set_clock(clock);
        standby.resume();
        standby
    }

    pub fn wait_until_caught_up_with(&self, primary: &Self) {
        let lsn = primary.connect().text("SELECT pg_current_wal_flush_lsn()");
        self.connect().wait_until(&format!("SELECT pg_last_wal_replay_lsn() >= '{lsn}'"));
    }

    pub fn promote(&self) {
        assert!(self.superuser().value::<bool>("SELECT pg_promote()"));
    }
}

impl Deref for Server {
    type Target = Database;

    fn deref(&self) -> &Database {
        &self.database
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.crash();
        check_log(self.port, &self.log());
    }
}

/// Fails a test whose server logged trouble. For one that is failing already, shows the log's end.
pub(crate) fn check_log(port: u16, log: &str) {
    if std::thread::panicking() {
        let lines: Vec<&str> = log.lines().collect();
        let end = lines[lines.len().saturating_sub(25)..].join("\n");
        eprintln!("The log of the server on port {port} ends:\n{end}");
        return;
    }
    for trouble in [
        "PANIC:",
        "Segmentation fault",
        "Aborted",
        "refcount leak",
        "was not closed",
        "reference leak",
        "VALGRIND-BEGIN",
    ] {
        assert!(!log.contains(trouble), "the server's log has {trouble:?}:\n{log}");
    }
}
