//! A connection URL as libpq's keywords. The driver's parser would fill in a port over `PGPORT`,
//! and refuse the keywords for certificates. No error here quotes the URL, which may hold a password.

use percent_encoding::percent_decode_str;

use crate::error::{Error, Result};

pub fn parse(url: &str) -> Result<Vec<(String, String)>> {
    let is_ours = |scheme: &str| ["postgres", "postgresql"].contains(&&*scheme.to_lowercase());
    let (_, rest) = (url.trim().split_once("://"))
        .filter(|(scheme, _)| is_ours(scheme))
        .ok_or_else(|| malformed("it does not begin with postgres://"))?;
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, dbname) = rest.split_once('/').unwrap_or((rest, ""));
    let (login, addresses) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));

    let (hosts, ports): (Vec<&str>, Vec<&str>) = addresses.split(',').map(host_and_port).unzip();
    // Either is the sign of a password that was cut at a character of its own.
    if dbname.contains('@') || !ports.concat().bytes().all(|it| it.is_ascii_digit()) {
        return Err(malformed("its host or port is not one"));
    }
    let hosts = hosts.join(",");
    let ports = if ports.concat().is_empty() { String::new() } else { ports.join(",") };
    let mut pairs = Vec::from([
        ("user", user),
        ("password", password),
        ("host", &hosts),
        ("port", &ports),
        ("dbname", dbname),
    ]);
    for parameter in query.split('&').filter(|it| !it.is_empty()) {
        let is_word = |key: &str| key.bytes().all(|it| it.is_ascii_lowercase() || it == b'_');
        let pair = parameter.split_once('=').filter(|(key, _)| !key.is_empty() && is_word(key));
        pairs.push(pair.ok_or_else(|| malformed("a parameter is not keyword=value"))?);
    }
    pairs.into_iter().map(|(key, value)| Ok((key.into(), decoded(value)?))).collect()
}

fn host_and_port(address: &str) -> (&str, &str) {
    match address.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((ipv6, rest)) => (ipv6, rest.strip_prefix(':').unwrap_or(rest)),
        None => address.split_once(':').unwrap_or((address, "")),
    }
}

fn decoded(value: &str) -> Result<String> {
    let text = percent_decode_str(value).decode_utf8();
    text.map(Into::into).map_err(|_| malformed("a part of it is not UTF-8"))
}

fn malformed(problem: &str) -> Error {
    Error::Settings(format!(
        "invalid URL: {problem}\n\
         HINT: Write postgres://user:password@host:port/database, with %2F for / and %3F for ? in a password."
    ))
}
