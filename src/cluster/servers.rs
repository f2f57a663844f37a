//! The coordinator's list of servers.

use std::collections::BTreeMap;

use pgrx::PgSqlErrorCode::ERRCODE_INVALID_PARAMETER_VALUE;
use shardid_core::id::Shard;

use super::foreign::{self, LOOPBACK, Login};
use super::link::Link;
use super::member::{COORDINATOR, Membership};
use super::node::Node;
use super::{moves, names, steps};
use crate::catalog::{self, Config, LOCAL, Placement};
use crate::error::{Error, UNKNOWN_OBJECT, WRONG_STATE};
use crate::pg::failure::attempt;
use crate::pg::{scan, session};
use crate::spi::{self, array_literal, quote_literal};

pub const LONGEST_NAME: usize = 63;
pub const VERSION: &str = "SELECT extversion FROM pg_extension WHERE extname = 'shardid'";

pub struct Server {
    pub name: String,
    pub is_drained: bool,
    /// Whether `add_server` made its foreign server, so that `remove_server` should drop it.
    is_ours: bool,
}

pub struct Address {
    pub host: String,
    pub port: i64,
    pub dbname: Option<String>,
}

impl Server {
    /// The other servers, by name.
    pub fn all() -> Vec<Self> {
        let read = |row: &scan::Row| {
            Some(Self {
                name: row.text("name")?,
                is_drained: row.get("drained")?,
                is_ours: row.get("managed")?,
            })
        };
        let mut all: Vec<Self> =
            scan::all(catalog::table(c"servers"), read).into_iter().flatten().collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }
}

/// Tells this running database from every other, even a copy of it.
pub fn identity() -> String {
    spi::text(
        "SELECT concat_ws('/', extract(epoch FROM pg_postmaster_start_time()), current_setting('port'), current_database())",
        &[],
    )
    .unwrap_or_default()
}

/// The registered name that the user means, whatever its case or the spaces around it.
pub fn resolve(name: &str) -> String {
    let known: Vec<String> =
        [LOCAL.into()].into_iter().chain(Server::all().into_iter().map(|it| it.name)).collect();
    names::find(name, &known, |it| it).cloned().unwrap_or_else(|| {
        Error::new(UNKNOWN_OBJECT, format!("server \"{name}\" does not exist"))
            .detail(format!("The servers are: {}.", known.join(", ")))
            .hint(format!(
                "Register it: SELECT shardid.add_server({}, host, port);",
                quote_literal(name)
            ))
            .raise()
    })
}

pub fn owner_of(shard: Shard) -> String {
    Placement::of(shard).unwrap_or_else(|| catalog::unknown_shard(shard).raise()).server
}

/// Each server that owns shards, and its shards.
pub fn holdings() -> BTreeMap<String, Vec<Shard>> {
    let mut holdings: BTreeMap<String, Vec<Shard>> = BTreeMap::new();
    for Placement { shard, server, .. } in Placement::all() {
        holdings.entry(server).or_default().push(shard);
    }
    holdings
}

/// The servers that own shards, with `local` first so that it works while the others do.
pub fn owners() -> Vec<String> {
    let mut owners: Vec<String> = holdings().into_keys().collect();
    owners.sort_by_key(|name| name != LOCAL);
    owners
}

/// How a data server's map spells a name of ours.
pub fn name_abroad(server: &str) -> &str {
    if server == LOCAL { COORDINATOR } else { server }
}

pub fn add(name: &str, address: Option<Address>, login: &Login) {
    let name = name.trim();
    steps::begin(&format!("add server \"{name}\""));
    require_usable_name(name);
    foreign::install_extensions();
    let others: Vec<String> =
        Server::all().into_iter().map(|it| it.name).filter(|it| it != name).collect();
    let is_ours = !foreign::exists(name);
    match address {
        Some(Address { host, port, dbname }) => {
            foreign::define(
                name,
                host.trim(),
                port,
                &dbname.unwrap_or_else(session::database_name),
            );
            foreign::map_role(name, &foreign::current_role(), login);
        }
        None => foreign::require_server(name),
    }
    let node = Node::Linked(Link::open(name).unwrap_or_else(|failure| failure.raise()));
    require_fit(name, &node);

    let owns_shards = Placement::all().iter().any(|row| row.server == name && row.is_active());
    let node = if owns_shards { Node::connect(name) } else { node };
    node.value(&format!(
        "shardid.node_join({}, {}, {}, {})",
        quote_literal(found_cluster()),
        quote_literal(name),
        array_literal(others, "text"),
        terms()
    ));
    share_map(name, &node);
    spi::run(
        "INSERT INTO shardid.servers (name, managed) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET drained = false",
        &[name.into(), is_ours.into()],
    );
}

fn require_usable_name(name: &str) {
    let reserved = [LOCAL, COORDINATOR, LOOPBACK];
    if name.is_empty()
        || name.len() > LONGEST_NAME
        || reserved.contains(&name.to_lowercase().as_str())
    {
        Error::new(
            ERRCODE_INVALID_PARAMETER_VALUE,
            format!("\"{name}\" cannot be the name of a server"),
        )
        .hint(format!("Use 1 to {LONGEST_NAME} bytes, and none of: {}.", reserved.join(", ")))
        .raise();
    }
}

fn require_fit(name: &str, node: &Node) {
    let refuse =
        |reason: &str| Error::new(WRONG_STATE, format!("cannot add server \"{name}\": {reason}"));
    match (node.value(VERSION), spi::value::<String>(VERSION, &[])) {
        (None, _) => refuse("it lacks the shardid extension")
            .hint("Run there: CREATE EXTENSION shardid;")
            .raise(),
        (Some(there), Some(here)) if there != here => {
            refuse(&format!("it has shardid {there}, and this database has {here}"))
                .hint("On the older one, run: ALTER EXTENSION shardid UPDATE;")
                .raise()
        }
        _ => {}
    }
    if node.value("shardid.node_identity()") == Some(identity()) {
        refuse("it is this very database").hint("This database is always server 'local'.").raise();
    }
}

/// The cluster's name, which is made up when the first server is added.
fn found_cluster() -> String {
    let here = Membership::read().unwrap_or_else(|| {
        let cluster = spi::value("SELECT gen_random_uuid()::text", &[]).unwrap_or_default();
        let here = Membership { cluster, server: COORDINATOR.into() };
        here.record();
        here
    });
    here.cluster
}

/// The epoch and the shard count, as two SQL arguments.
fn terms() -> String {
    let Config { epoch_ms, shard_count } = Config::read();
    format!("{epoch_ms}, {}", shard_count.map_or("NULL".into(), |count| count.to_string()))
}

/// Tells a data server the epoch, the shard count and who owns the shards that it does not.
pub fn share_map(server: &str, node: &Node) {
    if server == LOCAL {
        return;
    }
    let elsewhere: Vec<Placement> =
        Placement::all().into_iter().filter(|row| row.server != server).collect();
    node.value(&format!(
        "shardid.node_follow({}, {}, {})",
        terms(),
        array_literal(elsewhere.iter().map(|row| row.shard), "integer"),
        array_literal(elsewhere.iter().map(|row| name_abroad(&row.server)), "text"),
    ));
}

/// Does so for every server that answers. The others only name an old owner in their errors.
pub fn spread_map() {
    for Server { name, .. } in Server::all() {
        if let Err(failure) = attempt(|| share_map(&name, &Node::reach(&name))) {
            pgrx::warning!(
                "could not send the new map to {}",
                failure.unless_cancelled().summary()
            );
        }
    }
}

pub fn remove(name: &str) {
    steps::begin(&format!("remove server \"{name}\""));
    let name = resolve(name);
    let refuse = |reason: &str| {
        Error::new(WRONG_STATE, format!("cannot remove server \"{name}\": {reason}"))
    };
    let Some(server) = Server::all().into_iter().find(|it| it.name == name) else {
        refuse("it is this database").raise()
    };
    if let Some(row) = Placement::all().iter().find(|row| row.server == name) {
        refuse(&format!("it still owns shards, such as shard {}", row.shard))
            .hint(format!("Empty it first: CALL shardid.drain({});", quote_literal(&name)))
            .raise();
    }
    moves::forsake(&name);
    spi::run("DELETE FROM shardid.servers WHERE name = $1", &[name.as_str().into()]);
    if server.is_ours {
        foreign::drop(&name);
    }
}

pub fn set_local_address(host: &str, port: i64, login: &Login) {
    steps::begin("set the local address");
    spi::run(
        "INSERT INTO shardid.config (local_host, local_port) VALUES ($1, $2)
         ON CONFLICT (singleton) DO UPDATE SET local_host = $1, local_port = $2",
        &[host.trim().into(), port.into()],
    );
    if foreign::exists(LOOPBACK) || login.username.is_some() || login.password.is_some() {
        foreign::provide_loopback(login);
        if let Err(failure) = Node::try_connect(LOCAL) {
            pgrx::warning!("cannot connect to {}", failure.unless_cancelled().summary());
        }
    }
}
