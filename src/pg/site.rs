//! Where this database is running.

use std::ffi::{c_char, c_int};
use std::io::ErrorKind;
use std::{env, fs};

use pgrx::PgSqlErrorCode::ERRCODE_IO_ERROR;
use pgrx::pg_sys;
use shardid_core::key;
use shardid_core::site::{self, Site};
use shardid_pg::error::Error;
use shardid_pg::{session, settings};

unsafe extern "C" {
    fn gethostname(name: *mut c_char, length: usize) -> c_int;
}

pub fn current() -> Site {
    let (timeline, label) = (timeline(), backup_label());
    let is_unpromoted = timeline.is_some() && timeline == site::timeline_of_backup(&label);
    // A backend works in the data directory.
    let directory = env::current_dir().unwrap_or_default();
    // SAFETY: the control file is in shared memory, and a variable is read.
    let (system, database) = unsafe { (pg_sys::GetSystemIdentifier(), pg_sys::MyDatabaseId) };
    Site {
        system: system.cast_signed(),
        database: database.to_u32().into(),
        database_name: session::database_name(),
        timeline,
        backup: is_unpromoted.then(|| key::of(label.as_bytes())),
        host: key::of(&host_name()),
        directory: key::of(directory.as_os_str().as_encoded_bytes()),
        port: port(),
    }
}

pub fn port() -> i64 {
    settings::get(c"port").parse().expect("a port is a number")
}

pub fn is_standby() -> bool {
    // SAFETY: no precondition.
    unsafe { pg_sys::RecoveryInProgress() }
}

fn timeline() -> Option<i64> {
    // SAFETY: recovery has ended, and the question whether it has sets the variable.
    #[cfg(feature = "pg14")]
    let read = || unsafe { pg_sys::ThisTimeLineID };
    // SAFETY: recovery has ended.
    #[cfg(not(feature = "pg14"))]
    let read = || unsafe { pg_sys::GetWALInsertionTimeLine() };
    (!is_standby()).then(read).map(i64::from)
}

/// A server that starts from a base backup renames its label so. Any other has none, and this is empty.
fn backup_label() -> String {
    const FILE: &str = "backup_label.old";
    match fs::read(FILE) {
        Ok(label) => String::from_utf8_lossy(&label).into_owned(),
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        Err(error) => {
            Error::new(ERRCODE_IO_ERROR, format!("could not read file \"{FILE}\": {error}")).raise()
        }
    }
}

/// Padded with zeros.
fn host_name() -> [u8; 256] {
    let mut name = [0; 256];
    // SAFETY: the buffer is as long as it is said to be, which is longer than any name.
    unsafe { gethostname(name.as_mut_ptr().cast(), name.len()) };
    name
}
