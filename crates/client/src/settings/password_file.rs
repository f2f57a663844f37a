//! `~/.pgpass`, whose lines are `host:port:database:user:password`.

use std::env::home_dir;
use std::fs;
use std::path::{Path, PathBuf};

use super::Keywords;

/// It is read for each connection, so a password can change under a running program.
pub fn look_up(keywords: &Keywords) -> Option<String> {
    let get = |key| keywords.get(key).map(String::as_str);
    let path = get("passfile").map(PathBuf::from).or_else(|| Some(home_dir()?.join(".pgpass")))?;
    let text = fs::read_to_string(&path).ok().filter(|_| is_private(&path))?;

    let first = |list| get(list).and_then(|it| it.split(',').next());
    let host = first("host")?;
    let user = get("user").map(Into::into).or_else(|| std::env::var("USER").ok())?;
    let rest = [first("port").unwrap_or("5432"), get("dbname").unwrap_or(&user), &user];
    text.lines().map(fields).find_map(|fields| {
        let [their_host, their_rest @ .., password] = fields.first_chunk::<5>()?;
        let is_host = ["*", host].contains(&their_host.as_str())
            || (their_host == "localhost" && host.starts_with('/'));
        let is_rest = their_rest.iter().zip(rest).all(|(it, ours)| it == "*" || it == ours);
        (is_host && is_rest).then(|| password.clone())
    })
}

/// libpq ignores a file that others can read.
#[cfg(unix)]
fn is_private(path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    fs::metadata(path).is_ok_and(|file| file.mode() & 0o077 == 0)
}

#[cfg(not(unix))]
fn is_private(_: &Path) -> bool {
    true
}

fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut characters) = (Vec::new(), String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            _ => field.push(character),
        }
    }
    fields.push(field);
    fields
}
