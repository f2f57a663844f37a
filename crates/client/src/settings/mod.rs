//! How to reach a database, in libpq's terms. The driver knows neither its variables nor its files.

mod password_file;
mod tls;
mod url;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use futures_util::future::poll_fn;
use tokio_postgres::error::DbError;
use tokio_postgres::{AsyncMessage, CancelToken, Client, Config, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::{Error, Result};

type Keywords = BTreeMap<String, String>;
type Stream = <MakeRustlsConnect as tokio_postgres::tls::MakeTlsConnect<Socket>>::Stream;
pub(crate) type Connection = tokio_postgres::Connection<Socket, Stream>;

const VARIABLES: [(&str, &str); 19] = [
    ("PGHOST", "host"),
    ("PGHOSTADDR", "hostaddr"),
    ("PGPORT", "port"),
    ("PGDATABASE", "dbname"),
    ("PGUSER", "user"),
    ("PGPASSWORD", "password"),
    ("PGPASSFILE", "passfile"),
    ("PGOPTIONS", "options"),
    ("PGAPPNAME", "application_name"),
    ("PGCONNECT_TIMEOUT", "connect_timeout"),
    ("PGTARGETSESSIONATTRS", "target_session_attrs"),
    ("PGLOADBALANCEHOSTS", "load_balance_hosts"),
    ("PGCHANNELBINDING", "channel_binding"),
    ("PGSSLMODE", "sslmode"),
    ("PGSSLNEGOTIATION", "sslnegotiation"),
    ("PGSSLROOTCERT", "sslrootcert"),
    ("PGSSLCERT", "sslcert"),
    ("PGSSLKEY", "sslkey"),
    ("PGSERVICE", "service"),
];

/// With these, a host that has vanished is noticed in half a minute and not in two hours.
const DEFAULTS: [(&str, &str); 5] = [
    ("application_name", "shardid"),
    ("connect_timeout", "10"),
    ("keepalives_idle", "15"),
    ("keepalives_interval", "5"),
    ("keepalives_retries", "3"),
];

/// The keywords that are dealt with here, and that the driver would refuse.
const NOT_THE_DRIVERS: [&str; 5] = ["passfile", "sslmode", "sslrootcert", "sslcert", "sslkey"];

/// A database's address, a login, and how to use TLS. It prints as the address alone.
///
/// ```
/// use shardid_client::Settings;
///
/// let settings = Settings::from_url("postgres://app:secret@db1.internal:6000/photos?sslmode=disable")?;
/// assert_eq!(settings.to_string(), "db1.internal:6000/photos");
/// # Ok::<(), shardid_client::Error>(())
/// ```
#[derive(Clone)]
pub struct Settings {
    keywords: Keywords,
    tls: MakeRustlsConnect,
}

impl Settings {
    /// Reads libpq's `PG*` variables.
    pub fn from_env() -> Result<Self> {
        Self::from_url("postgres://")
    }

    /// Reads a `postgres://` URL, and libpq's `PG*` variables for whatever it leaves out.
    pub fn from_url(url: &str) -> Result<Self> {
        let mut keywords = Keywords::from(DEFAULTS.map(|(key, value)| (key.into(), value.into())));
        let variables = VARIABLES.map(|(name, key)| Some((key.into(), std::env::var(name).ok()?)));
        let given = variables.into_iter().flatten().chain(url::parse(url)?);
        keywords.extend(given.filter(|(_, value)| !value.is_empty()));
        if keywords.contains_key("service") {
            return Err(Error::Settings(
                "service files are not supported\nHINT: Unset PGSERVICE, and give a URL.".into(),
            ));
        }
        if !keywords.contains_key("host") {
            let host = keywords.get("hostaddr").map_or(default_socket_directory(), String::as_str);
            keywords.insert("host".into(), host.into());
        }
        let settings = Self { tls: tls::connector(&keywords)?, keywords };
        settings.config()?;
        Ok(settings)
    }

    /// One plain connection, outside any pool. `on_notice` gets the server's notices and warnings.
    pub async fn connect(
        &self,
        mut on_notice: impl FnMut(DbError) + Send + 'static,
    ) -> Result<Client> {
        let (client, mut connection) = self.open().await?;
        tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|cx| connection.poll_message(cx)).await {
                if let AsyncMessage::Notice(notice) = message {
                    on_notice(notice);
                }
            }
        });
        Ok(client)
    }

    /// Asks the server to cancel what a connection made with these settings is running.
    pub async fn cancel(&self, token: CancelToken) -> Result<()> {
        self.in_time(async { Ok(token.cancel_query(self.tls.clone()).await?) }).await
    }

    pub(crate) async fn open(&self) -> Result<(Client, Connection)> {
        let config = self.config()?;
        let failed = |cause| Error::Connect { address: self.to_string(), cause: Some(cause) };
        self.in_time(async { config.connect(self.tls.clone()).await.map_err(failed) }).await
    }

    /// Allows `connect_timeout` for each host. The driver's own limit misses a server that accepts and is frozen.
    pub(crate) async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let seconds = self.get("connect_timeout").and_then(|it| it.parse().ok());
        let each = seconds.filter(|it| *it > 0).map_or(Duration::MAX, Duration::from_secs);
        let hosts = self.host().split(',').count() as u32;
        let outcome = tokio::time::timeout(each.saturating_mul(hosts), work).await;
        outcome.unwrap_or_else(|_| Err(Error::Connect { address: self.to_string(), cause: None }))
    }

    /// The same login at another address. A host or database that is not given stays as it is.
    pub(crate) fn at(&self, host: Option<&str>, port: Option<i32>, dbname: Option<&str>) -> Self {
        let mut moved = self.clone().with("port", &port.unwrap_or(5432).to_string());
        if let Some(host) = host {
            moved.keywords.remove("hostaddr");
            moved = moved.with("host", host);
        }
        if let Some(dbname) = dbname {
            moved = moved.with("dbname", dbname);
        }
        moved
    }

    /// Among several hosts it passes over standbys, and it refuses one.
    pub(crate) fn primary_only(self) -> Self {
        self.with("target_session_attrs", "read-write")
    }

    /// Adds a setting, as `name=value`, to those with which a connection starts.
    pub(crate) fn starting_with(self, setting: &str) -> Self {
        let options = format!("{} -c {setting}", self.get("options").unwrap_or_default());
        self.with("options", &options)
    }

    fn with(mut self, key: &str, value: &str) -> Self {
        self.keywords.insert(key.into(), value.into());
        self
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.keywords.get(key).map(String::as_str)
    }

    fn host(&self) -> &str {
        self.get("host").unwrap_or_default()
    }

    fn config(&self) -> Result<Config> {
        let quoted = |value: &str| value.replace('\\', r"\\").replace('\'', r"\'");
        let text: String = (self.keywords.iter())
            .filter(|(key, _)| !NOT_THE_DRIVERS.contains(&key.as_str()))
            .map(|(key, value)| format!("{key}='{}' ", quoted(value)))
            .collect();
        let mut config: Config =
            text.parse().map_err(|cause| Error::Settings(Error::Database(cause).to_string()))?;
        config.ssl_mode(tls::driver_mode(&self.keywords)?);
        if config.get_password().is_none()
            && let Some(password) = password_file::look_up(&self.keywords)
        {
            config.password(password);
        }
        Ok(config)
    }
}

/// Debian and Red Hat build libpq with the first, and PostgreSQL's own default is the second.
fn default_socket_directory() -> &'static str {
    const PACKAGED: &str = "/var/run/postgresql";
    if Path::new(PACKAGED).is_dir() { PACKAGED } else { "/tmp" }
}

impl fmt::Display for Settings {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.host(), self.get("port").unwrap_or("5432"))?;
        self.get("dbname").map_or(Ok(()), |dbname| write!(out, "/{dbname}"))
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Settings({self})")
    }
}
