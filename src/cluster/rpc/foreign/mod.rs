//! The foreign servers and user mappings behind the map's names. Passwords live only there.

pub mod loopback;
pub mod wrapper;

use pgrx::PgSqlErrorCode::ERRCODE_CONNECTION_FAILURE;
use shardid_core::server::ServerName;
use shardid_pg::error::{Error, NOT_PERMITTED, OrRaise, UNKNOWN_OBJECT, WRONG_STATE};
use shardid_pg::session;
use shardid_pg::spi::{self, quote_identifier, quote_literal};
use shardid_pg::subtransaction::attempt_catching_cancels;

use self::loopback::LocalAddress;
pub use self::loopback::provide as provide_loopback;
use crate::catalog;
use crate::catalog::sites::Subject;

pub const TAKE_OVER_HINT: &str = "To use restored servers, give the address of each to shardid.add_server. \
                                  To replace the original coordinator for good, run: CALL shardid.take_over();";

pub struct Login {
    pub username: Option<String>,
    pub password: Option<String>,
}

impl Login {
    /// As the current user, with whatever mapping there is.
    pub const UNCHANGED: Self = Self { username: None, password: None };
}

#[derive(Default, PartialEq)]
pub struct Address {
    pub host: Option<String>,
    pub port: Option<i32>,
    pub dbname: Option<String>,
}

/// Where a client finds a server. A copy gives away none of the original's addresses.
pub fn address_of(server: &ServerName) -> Address {
    if server.is_local() {
        let LocalAddress { host, port, dbname } = LocalAddress::published();
        return Address { host: Some(host), port: port.try_into().ok(), dbname: Some(dbname) };
    }
    let address = stored_address(server);
    if address != Address::default() {
        require_own(server).or_raise();
    }
    address
}

/// What the foreign server says, if there is one.
pub fn stored_address(server: &ServerName) -> Address {
    const ADDRESS: &str = "
        SELECT options ->> 'host' AS host, (options ->> 'port')::integer AS port, options ->> 'dbname' AS dbname
        FROM (SELECT jsonb_object_agg(option_name, option_value) AS options
              FROM pg_foreign_server, pg_options_to_table(srvoptions)
              WHERE srvname = $1) AS server";
    let read = |row: &spi::Row| Address {
        host: row.nullable_text("host"),
        port: row.nullable("port"),
        dbname: row.nullable_text("dbname"),
    };
    spi::select(ADDRESS, &[server.foreign_server().into()], read).pop().unwrap_or_default()
}

/// Fails if this is a copy, and the data server's address came with it.
pub fn require_own(server: &ServerName) -> Result<(), Error> {
    if !Subject::Server(server).is_copied() {
        return Ok(());
    }
    let message =
        format!("this database is a copy, and may not use server \"{server}\" before take_over()");
    Err(Error::new(WRONG_STATE, message).hint(TAKE_OVER_HINT))
}

fn address_hint(server: &ServerName) -> String {
    if server.is_local() {
        return format!("Say how this database reaches itself: {}", loopback::SET_ADDRESS);
    }
    format!(
        "Check that it is running. To correct its address or password, call shardid.add_server({}, ...) again.",
        quote_literal(server)
    )
}

/// The remedy for a failure to connect.
pub fn connection_hint(server: &ServerName) -> String {
    if !server.is_local() && exists(server) && require_own(server).is_err() {
        return TAKE_OVER_HINT.into();
    }
    let (role, mapped) = (session::user_name(), mapped_roles(server));
    if mapped.is_empty() || mapped.iter().any(|it| *it == role || it == "public") {
        return address_hint(server);
    }
    format!("Give this role its logins: {}", grant_command(&role))
}

pub fn grant_command(role: &str) -> String {
    format!("SELECT shardid.grant_access({}, password);", quote_literal(quote_identifier(role)))
}

pub fn install_extensions() {
    // Whoever held the cluster's lock before us may have just done this.
    spi::use_fresh_snapshots();
    for extension in ["postgres_fdw", "dblink"] {
        if !spi::holds("SELECT true FROM pg_extension WHERE extname = $1", &[extension.into()]) {
            if !session::is_superuser(session::user()) {
                Error::new(NOT_PERMITTED, format!("permission denied to create extension \"{extension}\""))
                    .detail("Servers, routers and concurrent index builds need postgres_fdw and dblink.")
                    .hint("As a superuser, create both, and grant this role USAGE on foreign data wrapper postgres_fdw.")
                    .raise();
            }
            let schema = catalog::extension_schema();
            spi::run(&format!("CREATE EXTENSION {extension} SCHEMA {schema}"), &[]);
        }
    }
}

pub fn exists(server: &ServerName) -> bool {
    shardid_remote::has_foreign_server(server.foreign_server())
}

pub fn require_server(name: &ServerName) {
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
pub fn define(server: &ServerName, host: &str, port: i64, dbname: &str) {
    let name = server.foreign_server();
    let quoted = quote_identifier(name);
    if !exists(server) {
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
pub fn map_role(server: &ServerName, role: &str, login: &Login) {
    let name = server.foreign_server();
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
    run_with_secret(&format!("{drop} CREATE USER MAPPING {mapping} OPTIONS ({options})"));
}

/// Runs a statement that holds a password. Raised anew, an error no longer quotes it.
pub fn run_with_secret(statement: &str) {
    attempt_catching_cancels(|| spi::run(statement, &[])).or_raise();
}

/// The roles that have a user mapping.
pub fn mapped_roles(server: &ServerName) -> Vec<String> {
    spi::select(
        "SELECT usename::text FROM pg_user_mappings WHERE srvname::text = $1 ORDER BY 1",
        &[server.foreign_server().into()],
        |row| row.text("usename"),
    )
}

pub fn drop(name: &ServerName) {
    let server = quote_identifier(name.foreign_server());
    for role in mapped_roles(name) {
        spi::run(&format!("DROP USER MAPPING FOR {} SERVER {server}", quote_identifier(role)), &[]);
    }
    spi::run(&format!("DROP SERVER IF EXISTS {server}"), &[]);
}

/// Leaves nothing of ours on a server that has left the cluster.
pub fn release(name: &ServerName) {
    Subject::Server(name).forget();
    wrapper::unwrap(name);
}

fn options_of_server(name: &str) -> Vec<(String, String)> {
    spi::select(
        "SELECT o.* FROM pg_foreign_server, pg_options_to_table(srvoptions) AS o WHERE srvname::text = $1",
        &[name.into()],
        |row| (row.text("option_name"), row.text("option_value")),
    )
}

/// Warns unless `role` can log in to a server. It may only be down for now.
pub fn try_login(server: &ServerName, role: &str, login: &Login) {
    let mut connection = connection_string(server);
    connection += &pair("user", login.username.as_deref().unwrap_or(role));
    connection += &pair("password", login.password.as_deref().unwrap_or_default());
    let connect = || shardid_remote::open_address("logging in", &connection).or_raise();
    if let Err(error) = shardid_remote::try_scope(connect) {
        Error::new(
            ERRCODE_CONNECTION_FAILURE,
            format!("role \"{role}\" cannot log in to server \"{server}\""),
        )
        .detail(error.summary())
        .hint("Create the role there, or repeat this call with the right password.")
        .warn();
    }
}

fn pair(option: &str, value: &str) -> String {
    format!(" {option}='{}'", value.replace('\\', r"\\").replace('\'', r"\'"))
}

/// The libpq connection string with which the current user reaches a server. It holds the password.
pub fn connection_string(server: &ServerName) -> String {
    join_options(&connection_options(server))
}

pub fn join_options(options: &[(String, String)]) -> String {
    options.iter().map(|(option, value)| pair(option, value)).collect()
}

/// The parts of `connection_string`. Of two with one name, the later counts.
pub fn connection_options(server: &ServerName) -> Vec<(String, String)> {
    /// Rows are replicated as text, and PostgreSQL 14 prints them as the source's settings say.
    const EXACT: &str = "-c extra_float_digits=3 -c datestyle=ISO -c intervalstyle=postgres";
    const MAPPING: &str = "
        SELECT o.* FROM pg_options_to_table((
            SELECT umoptions FROM pg_user_mappings
            WHERE srvname::text = $1 AND usename IN (current_user, 'public')
            ORDER BY umuser DESC LIMIT 1)) AS o";
    const LIBPQ: &str = "host hostaddr port dbname user password passfile service connect_timeout options \
                         channel_binding gssencmode krbsrvname require_auth target_session_attrs tcp_user_timeout";
    let name = server.foreign_server();
    let mut options = vec![("user".to_string(), session::user_name())];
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
    options
}
