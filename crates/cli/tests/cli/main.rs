//! The `shardid` program, run as a user runs it.

mod administering;
mod decoding;
mod migrating;

use std::io::Write;
use std::process::{Command, Stdio};

use shardid_harness::Database;

const PROGRAM: &str = env!("CARGO_BIN_EXE_shardid");

#[derive(Debug)]
struct Outcome {
    status: i32,
    output: String,
    errors: String,
}

impl Outcome {
    fn of(command: &mut Command, input: &[u8]) -> Self {
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = piped.spawn().unwrap();
        _ = child.stdin.take().unwrap().write_all(input);
        let ended = child.wait_with_output().unwrap();
        let [output, errors] =
            [ended.stdout, ended.stderr].map(|it| String::from_utf8(it).unwrap());
        Self { status: ended.status.code().unwrap(), output, errors }
    }

    #[track_caller]
    fn succeeds(self) -> String {
        assert_eq!(self.status, 0, "{self:?}");
        self.output
    }

    #[track_caller]
    fn ends(self, status: i32, words: &str) -> Self {
        assert!(self.status == status && self.errors.contains(words), "no {words:?} in {self:?}");
        self
    }
}

fn offline(arguments: &[&str], input: &[u8]) -> Outcome {
    Outcome::of(Command::new(PROGRAM).args(arguments), input)
}

/// With the `PG*` variables of a database.
fn shardid(database: &Database, arguments: &[&str]) -> Outcome {
    Outcome::of(database.client(PROGRAM).args(arguments), b"")
}

/// What it draws on a terminal, which util-linux's `script` provides.
fn on_terminal(database: &Database, arguments: &str) -> String {
    let mut script = database.client("/usr/bin/script");
    script.args(["-qec", &format!("stty cols 100 rows 40; '{PROGRAM}' {arguments}"), "/dev/null"]);
    Outcome::of(script.env("TERM", "xterm"), b"").succeeds().replace("\r\n", "\n")
}

fn utf_16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}
