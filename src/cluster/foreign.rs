//! The foreign servers and user mappings behind the map's names. Passwords live only there.

use pgrx::PgSqlErrorCode::ERRCODE_CONNECTION_FAILURE;

use super::{locate, shards};
use crate::catalog::LOCAL;
use crate::error::{Error, UNKNOWN_OBJECT, WRONG_STATE};
use crate::pg::failure::attempt;
use crate::spi::{self, quote_identifier, quote_literal};

/// The foreign server through which this database reaches itself.
pub const LOOPBACK: &str = "shardid_local";

pub struct Login {
    pub username: Option<String>,
    pub password: Option<String>,
}

/// The foreign server for a name of the map.
pub fn server_name(server: &str) -> &str {
    if server == LOCAL { LOOPBACK } else { server }
}

fn address_hint(server: &str) -> String {
    if server == LOCAL {
        return "Say how this database reaches itself: SELECT shardid.set_local_address(host, port, username, password);".into();
    }
    format!(
        "Check that it is running. To correct its address or password, call shardid.add_server({}, ...) again.",
        quote_literal(server)
    )
}

/// The remedy for a failure to connect.
pub fn connection_hint(server: &str) -> String {
    let (role, mapped) = (current_role(), mapped_roles(server_name(server)));
    if mapped.is_empty() || mapped.iter().any(|it| *it == role || it == "public") {
        return address_hint(server);
    }
    format!("Give this role its logins: {}", grant_command(&role))
}

pub fn grant_command(role: &str) -> String {
    format!("SELECT shardid.grant_access({}, password);", quote_literal(quote_identifier(role)))
}

pub fn install_extensions() {
    for extension in ["postgres_fdw", "dblink"] {
        if schema_of(extension).is_none() {
            let schema = shards::extension_schema();
            spi::run(&format!("CREATE EXTENSION {extension} SCHEMA {schema}"), &[]);
        }
    }
}

fn schema_of(extension: &str) -> Option<String> {
    spi::text(
        "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = $1",
        &[extension.into()],
    )
}

pub fn dblink_schema() -> String {
    schema_of("dblink").unwrap_or_else(|| {
        Error::new(WRONG_STATE, "extension dblink is not installed")
            .hint("Run: CREATE EXTENSION dblink;")
            .raise()
    })
}

pub fn exists(name: &str) -> bool {
    spi::holds(
        "SELECT true FROM pg_foreign_server s JOIN pg_foreign_data_wrapper w ON w.oid = srvfdw
         WHERE srvname::text = $1 AND fdwname = 'postgres_fdw'",
        &[name.into()],
    )
}

pub fn require_server(name: &str) {
    if !exists(name) {
        Error::new(UNKNOWN_OBJECT, format!("there is no postgres_fdw server \"{name}\""))
            .hint(format!(
                "Give its address: SELECT shardid.add_server({}, host, port);",
                quote_literal(name)
            ))
            .raise();
    }
}

/// Creates the foreign server, or changes its address.
pub fn define(name: &str, host: &str, port: i64, dbname: &str) {
    let quoted = quote_identifier(name);
    if !exists(name) {
        // One reply of a thousand rows costs far less than ten of a hundred.
        let options = "connect_timeout '10', async_capable 'true', fetch_size '1000'";
        spi::run(
            &format!(
                "CREATE SERVER {quoted} FOREIGN DATA WRAPPER postgres_fdw OPTIONS ({options})"
            ),
            &[],
        );
    }
    let present = options_of_server(name);
    let changes: Vec<String> = [("host", host), ("port", &port.to_string()), ("dbname", dbname)]
        .into_iter()
        .filter_map(|(option, value)| {
            let old = present.iter().find(|(name, _)| name == option);
            let verb = if old.is_some() { "SET" } else { "ADD" };
            old.is_none_or(|(_, old)| old != value)
                .then(|| format!("{verb} {option} {}", quote_literal(value)))
        })
        .collect();
    if !changes.is_empty() {
        spi::run(&format!("ALTER SERVER {quoted} OPTIONS ({})", changes.join(", ")), &[]);
    }
}

/// Gives `role` a user mapping. One that exists is replaced only if the login says something.
pub fn map_role(name: &str, role: &str, login: &Login) {
    let exists = spi::holds(
        "SELECT true FROM pg_user_mappings WHERE srvname::text = $1 AND usename::text = $2",
        &[name.into(), role.into()],
    );
    if exists && login.username.is_none() && login.password.is_none() {
        return;
    }
    let mapping = format!("FOR {} SERVER {}", quote_identifier(role), quote_identifier(name));
    let mut options = format!("user {}", quote_literal(login.username.as_deref().unwrap_or(role)));
    if let Some(password) = &login.password {
        options += &format!(", password {}", quote_literal(password));
    }
    let drop = if exists { format!("DROP USER MAPPING {mapping};") } else { String::new() };
    // Raised anew, an error no longer quotes the statement.
    attempt(|| spi::run(&format!("{drop} CREATE USER MAPPING {mapping} OPTIONS ({options})"), &[]))
        .unwrap_or_else(|failure| failure.raise());
}

/// The roles that have a user mapping.
pub fn mapped_roles(name: &str) -> Vec<String> {
    spi::select(
        "SELECT usename::text FROM pg_user_mappings WHERE srvname::text = $1 ORDER BY 1",
        &[name.into()],
        |row| row.text("usename"),
    )
}

pub fn drop(name: &str) {
    let server = quote_identifier(name);
    for role in mapped_roles(name) {
        spi::run(&format!("DROP USER MAPPING FOR {} SERVER {server}", quote_identifier(role)), &[]);
    }
    spi::run(&format!("DROP SERVER IF EXISTS {server}"), &[]);
}

/// Makes sure that the current user can reach this database as a foreign server.
pub fn provide_loopback(login: &Login) {
    install_extensions();
    point_loopback();
    map_role(LOOPBACK, &current_role(), login);
}

pub fn point_loopback() {
    let here = locate::address_of(LOCAL);
    let (host, dbname) = (here.host.unwrap_or_default(), here.dbname.unwrap_or_default());
    define(LOOPBACK, &host, here.port.unwrap_or_default().into(), &dbname);
}

pub fn current_role() -> String {
    crate::pg::session::role_name(crate::pg::session::user())
}

impl Login {
    /// As the current user, with whatever mapping there is.
    pub const UNCHANGED: Self = Self { username: None, password: None };
}

fn options_of_server(name: &str) -> Vec<(String, String)> {
    spi::select(
        "SELECT o.* FROM pg_foreign_server, pg_options_to_table(srvoptions) AS o WHERE srvname::text = $1",
        &[name.into()],
        |row| (row.text("option_name"), row.text("option_value")),
    )
}

/// Warns unless `role` can log in to a server. It may only be down for now.
pub fn try_login(server: &str, role: &str, login: &Login) {
    let mut connection = connection_string(server);
    connection += &pair("user", login.username.as_deref().unwrap_or(role));
    connection += &pair("password", login.password.as_deref().unwrap_or_default());
    let query =
        format!("SELECT one FROM {}.dblink($1, 'SELECT 1') AS r(one integer)", dblink_schema());
    if let Err(failure) = attempt(|| spi::value::<i32>(&query, &[connection.into()])) {
        let cause = failure.unless_cancelled().summary();
        Error::new(
            ERRCODE_CONNECTION_FAILURE,
            format!("role \"{role}\" cannot log in to server \"{server}\""),
        )
        .detail(cause)
        .hint("Create the role there, or repeat this call with the right password.")
        .warn();
    }
}

fn pair(option: &str, value: &str) -> String {
    format!(" {option}='{}'", value.replace('\\', r"\\").replace('\'', r"\'"))
}

/// The libpq connection string with which the current user reaches a server. It holds the password.
pub fn connection_string(server: &str) -> String {
    /// Rows are replicated as text, and PostgreSQL 14 prints them as the source's settings say.
    const EXACT: &str = "-c extra_float_digits=3 -c datestyle=ISO -c intervalstyle=postgres";
    const MAPPING: &str = "
        SELECT o.* FROM pg_options_to_table((
            SELECT umoptions FROM pg_user_mappings
            WHERE srvname::text = $1 AND usename IN (current_user, 'public')
            ORDER BY umuser DESC LIMIT 1)) AS o";
    const LIBPQ: &str = "host hostaddr port dbname user password passfile service connect_timeout options \
                         channel_binding gssencmode krbsrvname require_auth target_session_attrs tcp_user_timeout";
    let name = server_name(server);
    let mut options = vec![("user".to_string(), current_role())];
    options.extend(options_of_server(name));
    options.extend(spi::select(MAPPING, &[name.into()], |row| {
        (row.text("option_name"), row.text("option_value"))
    }));
    options.retain(|(option, _)| {
        option.starts_with("ssl")
            || option.starts_with("keepalives")
            || LIBPQ.split(' ').any(|known| known == option)
    });
    let own = options.iter().rfind(|(option, _)| option == "options").map(|(_, value)| value);
    options.push(("options".into(), format!("{} {EXACT}", own.cloned().unwrap_or_default())));
    options.iter().map(|(option, value)| pair(option, value)).collect()
}
