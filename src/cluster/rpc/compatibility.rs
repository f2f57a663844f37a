//! What a data server must have in common with the coordinator: a release, and the rules for text.

use shardid_core::server::ServerName;
use shardid_pg::error::{Error, WRONG_STATE};

use super::{Connection, EXTENSION_VERSION};

/// How a server differs, in words that follow its name.
pub struct Mismatch {
    pub problem: String,
    pub remedy: String,
}

/// Whether the two have different releases of the extension's SQL.
pub fn release(name: &ServerName, server: &Connection) -> Option<Mismatch> {
    let [there, here] =
        [server, &Connection::InProcess].map(|on| on.row::<String>(EXTENSION_VERSION, &[]));
    let numbers = |release: &str| -> Vec<u32> {
        release.split(['.', '-']).map_while(|it| it.parse().ok()).collect()
    };
    let older = if numbers(&there) < numbers(&here) {
        format!("server \"{name}\"")
    } else {
        "the coordinator".into()
    };
    (there != here).then(|| Mismatch {
        problem: format!("it has shardid {there}, and the coordinator has {here}"),
        remedy: format!(
            "ALTER EXTENSION shardid UPDATE; -- on {}, once it has the newer release's files",
            older.replace(['\n', '\r'], " ")
        ),
    })
}

/// `action` completes "cannot ...", and ends with the server.
pub fn require_same_release(action: &str, name: &ServerName, server: &Connection) {
    if let Some(Mismatch { problem, remedy }) = release(name, server) {
        Error::new(WRONG_STATE, format!("cannot {action} \"{name}\": {problem}"))
            .hint(format!("Run: {remedy}"))
            .raise();
    }
}

/// Whether a shard would get other results there from `<`, `lower` and the like.
pub fn text_rules(server: &Connection) -> Option<Mismatch> {
    text_rules_against(server, "the coordinator", &Connection::InProcess)
}

/// The same, against another server, which the result calls `model_name`.
pub fn text_rules_against(
    server: &Connection,
    model_name: &str,
    model: &Connection,
) -> Option<Mismatch> {
    // The columns differ from one major version to the next. An empty value does not apply.
    const RULES: &str = "
        SELECT name, coalesce(value, '')
        FROM pg_database d, to_jsonb(d) AS row, coalesce(row ->> 'datlocprovider', 'c') AS provider, LATERAL (VALUES
            (1, 'encoding', pg_encoding_to_char(encoding)::text),
            (2, 'LOCALE_PROVIDER', CASE provider WHEN 'c' THEN 'libc' WHEN 'i' THEN 'icu' ELSE 'builtin' END),
            (3, 'LC_COLLATE', CASE provider WHEN 'c' THEN datcollate::text END),
            (4, 'LC_CTYPE', datctype::text),
            (5, CASE provider WHEN 'i' THEN 'ICU_LOCALE' ELSE 'BUILTIN_LOCALE' END,
                coalesce(row ->> 'datlocale', row ->> 'daticulocale')),
            (6, 'ICU_RULES', row ->> 'daticurules')) AS rules (place, name, value)
        WHERE datname = current_database() ORDER BY place";
    let [there, here] = [server, model].map(|on| on.rows::<(String, String)>(RULES, &[]));
    let ((name, theirs), (_, ours)) =
        there.iter().zip(&here).find(|(there, here)| plain(&there.1) != plain(&here.1))?;
    let options: Vec<String> = (here.iter())
        .filter(|(_, value)| !value.is_empty() && value != "libc")
        .map(|(name, value)| {
            format!("{} {}", name.to_uppercase(), shardid_pg::spi::quote_literal(value))
        })
        .collect();
    let shown = |value: &str| if value.is_empty() { "not set".into() } else { value.to_owned() };
    Some(Mismatch {
        problem: format!("its {name} is {}, and {model_name}'s is {}", shown(theirs), shown(ours)),
        remedy: format!("CREATE DATABASE name TEMPLATE template0 {};", options.join(" ")),
    })
}

/// One locale has several spellings, such as `en_US.UTF-8` and `en_US.utf8`.
fn plain(locale: &str) -> String {
    if locale == "POSIX" { "c".into() } else { locale.to_lowercase().replace(['-', '_'], "") }
}
