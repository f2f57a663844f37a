//! Running programs, as a user whom PostgreSQL accepts.

use std::ffi::OsStr;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, Uid, User};
use tempfile::TempDir;

/// Long, because it only bounds how slowly a failing test fails.
const WAIT_TIMEOUT: Duration = Duration::from_secs(120);

/// PostgreSQL refuses to run as root.
fn unprivileged_user() -> Option<User> {
    Uid::effective()
        .is_root()
        .then(|| User::from_name("nobody").ok().flatten().expect("user nobody exists"))
}

/// A command for the user that runs servers, free of the caller's `PG*` variables.
pub fn server_user_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    if let Some(user) = unprivileged_user() {
        command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
    }
    forget_connection_variables(&mut command);
    // With this set, pgrx would put a backtrace in every error.
    command.env_remove("RUST_BACKTRACE").current_dir("/");
    command
}

pub(crate) fn forget_connection_variables(command: &mut Command) {
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"PG"))
    {
        command.env_remove(name);
    }
}

pub(crate) fn server_user_directory() -> TempDir {
    let directory = tempfile::Builder::new()
        .prefix("shardid.")
        .tempdir_in("/tmp")
        .expect("a temporary directory");
    if let Some(user) = unprivileged_user() {
        std::os::unix::fs::chown(&directory, Some(user.uid.as_raw()), Some(user.gid.as_raw()))
            .expect("chown");
    }
    directory
}

/// Runs a command that must succeed, and returns what it printed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(
        output.status.success(),
        "{command:?} failed:\n{printed}{}",
        String::from_utf8_lossy(&output.stderr)
    );
    printed
}

/// A port below the kernel's ephemeral range, so that no client takes it while its server
/// restarts. They are handed out in turn, so that no other server does either.
pub fn free_port() -> u16 {
    static TURN: LazyLock<AtomicU32> =
        LazyLock::new(|| AtomicU32::new(rand::random::<u16>().into()));
    std::iter::repeat_with(|| 10_000 + (TURN.fetch_add(1, Ordering::Relaxed) % 22_000) as u16)
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .expect("the search is endless")
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + WAIT_TIMEOUT;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Processes that are stopped until this is dropped.
pub struct Frozen(Vec<Pid>);

impl Frozen {
    /// The parent goes first, so that it has no more children.
    pub(crate) fn family_of(parent: u32) -> Self {
        let mut family = vec![Pid::from_raw(parent.cast_signed())];
        kill(family[0], Signal::SIGSTOP).expect("the parent is our child");
        let children = output_of(Command::new("pgrep").args(["-P", &parent.to_string()]));
        family.extend(children.lines().map(|pid| Pid::from_raw(pid.parse().expect("a number"))));
        family.iter().for_each(|pid| _ = kill(*pid, Signal::SIGSTOP));
        Self(family)
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        self.0.iter().for_each(|pid| _ = kill(*pid, Signal::SIGCONT));
    }
}
