//! Minters in processes of their own, which are killed, frozen, cut off and given stepping clocks.
//!
//! They share two numbers with no quarantine, and mint as fast as a small layout allows. So each
//! fills every millisecond that it stamps, and any overlap of two leases is a repeated ID.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use shardid_client::{Error, Minter, MinterOptions, Settings};
use shardid_harness::{Server, wait_until};

use crate::failures::Frozen;
use crate::url;

/// What each process runs. It takes a new lease whenever one ends, and logs that with a line of its own.
#[test]
#[ignore = "the test below runs it"]
fn a_minting_process() {
    let Ok(log) = std::env::var("MINTER_LOG") else { return };
    let mut log = File::options().append(true).open(log).unwrap();
    let settings = Settings::from_url(&std::env::var("MINTER_URL").unwrap()).unwrap();
    let options = MinterOptions { ttl: Duration::from_millis(600), ..Default::default() };
    let (began, mut minter) = (std::time::Instant::now(), None);
    while began.elapsed() < Duration::from_secs(300) {
        match minter.as_ref().map(Minter::next_id) {
            Some(Ok(id)) => log.write_all(format!("{id}\n").as_bytes()).unwrap(),
            Some(Err(Error::LeaseEnded { .. })) => {
                log.write_all(b"ended\n").unwrap();
                minter = None;
            }
            Some(Err(_)) => {
                log.write_all(b"refused\n").unwrap();
                std::thread::sleep(Duration::from_millis(5));
            }
            None => {
                std::thread::sleep(Duration::from_millis(20));
                minter = Minter::lease_with(&settings, "web", options.clone()).ok();
            }
        }
    }
}

struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// `clock` is an offset in seconds.
    fn start(server: &Server, name: &str, clock: &str) -> Self {
        let log = server.home().join(format!("{name}.ids"));
        File::create(&log).unwrap();
        fs::write(log.with_extension("clock"), clock).unwrap();
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .args(["--ignored", "--exact", "processes::a_minting_process"])
            .stdout(Stdio::null());
        command.env("MINTER_URL", url(server)).env("MINTER_LOG", &log);
        command.env("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1");
        command.env("FAKETIME_TIMESTAMP_FILE", log.with_extension("clock"));
        command.envs([("FAKETIME_NO_CACHE", "1"), ("FAKETIME_DONT_FAKE_MONOTONIC", "1")]);
        Self { child: command.spawn().unwrap(), log }
    }

    fn set_clock(&self, offset: &str) {
        let draft = self.log.with_extension("draft");
        fs::write(&draft, offset).unwrap();
        fs::rename(draft, self.log.with_extension("clock")).unwrap();
    }

    /// Does something, and waits until this many lines have followed it that are IDs, or `word`.
    #[track_caller]
    fn logs_after(&self, action: impl FnOnce(), count: usize, word: &str) {
        let start = fs::metadata(&self.log).unwrap().len() as usize;
        action();
        wait_until(&format!("{} has {word}", self.log.display()), || {
            let is_wanted =
                |line: &&str| *line == word || (word == "IDs" && line.parse::<i64>().is_ok());
            fs::read_to_string(&self.log).unwrap()[start..].lines().filter(is_wanted).count()
                >= count
        });
    }

    #[track_caller]
    fn mints(&self) {
        self.logs_after(|| {}, 400, "IDs");
    }
}

/// SIGKILL, so the lease is not released.
impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

#[test]
fn minters_that_are_killed_cut_off_and_given_stepping_clocks_never_repeat_an_id() {
    let mut server = Server::start();
    server.connect().run(
        "SELECT shardid.define_layout('small', 41, 1, 1, '2024-01-01+00');
         SELECT shardid.create_node_pool('web', 2, '0', 'small')",
    );
    let (first, second) =
        (Process::start(&server, "first", "+0"), Process::start(&server, "second", "+0"));
    first.mints();
    second.mints();

    // A clock past the expiry stamps nothing, or it would take the next holder's times.
    first.logs_after(|| first.set_clock("+2"), 1, "refused");
    first.set_clock("-3600");
    first.mints();
    first.set_clock("+0.3");
    first.mints();

    // Its successor's clock is in the times that it stamped.
    drop(first);
    let third = Process::start(&server, "third", "-1.5");
    third.mints();

    // A process that stood still wakes after its number has gone to another, and with its clock set back.
    let frozen = Frozen::new(second.child.id().cast_signed());
    let fourth = Process::start(&server, "fourth", "+0");
    fourth.mints();
    second.set_clock("-1");
    second.logs_after(|| drop(frozen), 1, "ended");

    // Now three compete for two numbers, with the database gone and back.
    third.logs_after(|| server.crash(), 1, "ended");
    third.set_clock("+0.2");
    fourth.set_clock("-2");
    drop(second);
    server.resume();
    third.mints();
    fourth.mints();
    drop((third, fourth));

    let mut minters = HashMap::new();
    for name in ["first", "second", "third", "fourth"] {
        let log = fs::read_to_string(server.home().join(format!("{name}.ids"))).unwrap();
        for id in log.lines().filter_map(|line| line.parse::<i64>().ok()) {
            if let Some(other) = minters.insert(id, name) {
                panic!("{other} and {name} both minted {id}");
            }
        }
    }
}
