//! Running this server's own `pg_dump` on a group's schemas, and cutting its script in three.
//!
//! The cuts are made by `pg_restore`, from a list of the archive's entries. The script's text is
//! never searched for them, since a name or a function's body can look like anything.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use pgrx::PgSqlErrorCode::{ERRCODE_EXTERNAL_ROUTINE_EXCEPTION, ERRCODE_IO_ERROR};
use shardid_core::id::Shard;
use shardid_pg::error::{Error, NOT_PERMITTED};
use shardid_pg::{plan, row, session, text, wait};

use crate::catalog::moves::NAME_PREFIX;

/// By then the source has stopped answering.
const TIMEOUT: Duration = Duration::from_secs(120);
const MAX_MEGABYTES: u64 = 128;

pub struct Request {
    /// To the source, with no password.
    pub connection: String,
    pub password: Option<String>,
    pub shards: Vec<Shard>,
    /// The entries that replication needs from the start, each as its catalog's OID and its own.
    pub keys: Vec<String>,
    /// The entries to leave out.
    pub gates: Vec<String>,
}

pub struct Script {
    /// All that comes before the rows.
    pub tables: String,
    /// The indexes by which replication finds a row.
    pub keys: String,
    /// The other indexes, the constraints, the triggers and the policies.
    pub rest: String,
}

pub fn run(request: &Request) -> Script {
    if !session::is_superuser(session::user()) {
        Error::new(NOT_PERMITTED, "only a superuser can run pg_dump on the server").raise();
    }
    script(request).unwrap_or_else(|error| {
        Error::new(ERRCODE_IO_ERROR, format!("cannot run pg_dump: {error}"))
            .hint("It and pg_restore must be installed beside the server, which needs a temporary directory.")
            .raise()
    })
}

fn script(request: &Request) -> io::Result<Script> {
    let (bindir, encoding): (String, String) = row::only(plan::query(
        "SELECT setting, getdatabaseencoding()::text FROM pg_config() WHERE name = 'BINDIR'",
        &[],
    ));
    let program = |name: &str| Command::new(Path::new(&bindir).join(name));
    let mut dump = program("pg_dump");
    dump.args(["--format=custom", "--compress=0", "--schema-only", "--strict-names"])
        .args(["--no-publications", "--no-subscriptions", "--no-password"])
        .args(request.shards.iter().map(|shard| format!("--schema={}", shard.schema_name())))
        .args([format!("--encoding={encoding}"), format!("--dbname={}", request.connection)])
        .arg(format!("--exclude-table=*.{NAME_PREFIX}*"))
        // Unlike the command line, the environment is hidden from the machine's other users.
        .envs(request.password.iter().map(|password| ("PGPASSWORD", password)));
    let archive = output(&mut dump, Stdio::null())?;
    let restore = |arguments: &[&OsStr]| -> io::Result<String> {
        (&archive).rewind()?;
        read(output(program("pg_restore").args(arguments), archive.try_clone()?.into())?)
    };
    // Not -L with --section: a comment would take the section of whichever entry came before it.
    let listing = restore(&["--list".as_ref(), "--section=post-data".as_ref()])?;
    let part = |is_wanted: &dyn Fn(&String) -> bool| -> io::Result<String> {
        let mut list = tempfile::NamedTempFile::new()?;
        for (number, _) in listing.lines().filter_map(entry).filter(|it| is_wanted(&it.1)) {
            writeln!(list, "{number}")?;
        }
        Ok(body(&restore(&["--file=-".as_ref(), "-L".as_ref(), list.path().as_ref()])?))
    };
    let is_key = |object: &String| request.keys.contains(object);
    Ok(Script {
        tables: body(&restore(&["--file=-".as_ref(), "--section=pre-data".as_ref()])?),
        keys: part(&is_key)?,
        rest: part(&|object| !is_key(object) && !request.gates.contains(object))?,
    })
}

/// A line of the archive's list is like `12; 1259 16384 TABLE ...`: the entry's number, and two OIDs.
fn entry(line: &str) -> Option<(&str, String)> {
    let (number, rest) = line.split_once("; ").filter(|(number, _)| !number.is_empty())?;
    Some((number, rest.split(' ').take(2).collect::<Vec<_>>().join(" ")))
}

/// A script without its opening settings, which the target has its own of, and without psql's commands.
fn body(script: &str) -> String {
    let Some((header, body)) = script.split_once("\nSET row_security = off;\n") else {
        Error::new(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION, "pg_restore printed no script").raise()
    };
    match header.lines().find_map(|line| line.strip_prefix("\\restrict ")) {
        Some(key) => body.replace(&format!("\\unrestrict {key}"), ""),
        None => body.into(),
    }
}

/// A program that is ended if we stop waiting for it.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// Runs a program, and returns a nameless file with what it printed.
fn output(command: &mut Command, input: Stdio) -> io::Result<File> {
    let (printed, complaints) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(input).stdout(printed.try_clone()?).stderr(complaints.try_clone()?);
    let mut program = Running(command.spawn()?);
    wait::poll(Some(TIMEOUT), || !matches!(program.0.try_wait(), Ok(None)));
    let problem = match program.0.try_wait()? {
        Some(status) if status.success() => return Ok(printed),
        Some(_) => "failed".into(),
        None => format!("did not finish in {TIMEOUT:?}"),
    };
    let name = command.get_program().display();
    Error::new(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION, format!("{name} {problem}"))
        .detail(read(complaints)?.trim())
        .raise()
}

fn read(mut file: File) -> io::Result<String> {
    if file.metadata()?.len() > MAX_MEGABYTES << 20 {
        return Err(io::Error::other(format!("its output is over {MAX_MEGABYTES} MB")));
    }
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(text::decode(&bytes).into_owned())
}
