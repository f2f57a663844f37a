//! Adding and removing servers.

use shardid_core::names;
use shardid_core::server::{LOOPBACK, ServerName};
use shardid_pg::error::{Error, INVALID_ARGUMENT, WRONG_STATE};
use shardid_pg::session;
use shardid_pg::spi::{self, quote_literal};
use shardid_remote::{Options, identity};

use super::arrival::Arrival;
use super::shards;
use crate::catalog::sites::Subject;
use crate::catalog::{Config, Membership, Placement, Server, servers};
use crate::citus::schemas;
use crate::cluster::rpc::foreign::{self, Login};
use crate::cluster::rpc::{self, Connection, calls, compatibility};
use crate::cluster::{migrations, moves, step};

pub struct Destination {
    pub host: String,
    pub port: i64,
    pub dbname: Option<String>,
}

pub fn add(name: &str, destination: Option<Destination>, login: &Login) {
    let name = &ServerName::new(name.trim());
    let action = format!("add server \"{name}\"");
    step::begin_even_in_a_copy(&action);
    schemas::require_not_in_use(&action, "Run: SELECT citus_add_node(host, port);");
    require_usable_name(name.as_str());
    foreign::install_extensions();
    let others: Vec<ServerName> =
        Server::all().into_iter().map(|it| it.name).filter(|it| it != name).collect();
    let arrival = Arrival::begin(name);
    let is_managed = !foreign::exists(name);
    match destination {
        Some(Destination { host, port, dbname }) => {
            foreign::define(
                name,
                host.trim(),
                port,
                &dbname.unwrap_or_else(session::database_name),
            );
            foreign::map_role(name, &session::user_name(), login);
        }
        None => foreign::require_server(name),
    }
    let server = arrival.connect();
    require_another_database(name, &server);
    // The address of one that is in the cluster can be corrected, whatever else is wrong with it.
    let is_current = compatibility::release(name, &server).is_none();
    if Server::all().iter().all(|it| it.name != *name) {
        require_compatible(name, &server);
    }
    arrival.admit(&server);

    let owns_shards = Placement::all().iter().any(|row| row.server == *name && row.is_active());
    let server = if owns_shards { Connection::separate(name) } else { server };
    server.call(&calls::join(&cluster_name(), name, &others, Config::read()));
    shards::send_map(name, &server);
    if is_current {
        migrations::servers::catch_up(name, &server);
    }
    spi::run(
        "INSERT INTO shardid.servers (name, managed) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET drained = false",
        &[name.as_str().into(), is_managed.into()],
    );
}

fn require_usable_name(name: &str) {
    let (local, coordinator) = (ServerName::LOCAL, ServerName::COORDINATOR);
    let reserved = [local.as_str(), coordinator.as_str(), LOOPBACK];
    if !(1..=names::LONGEST).contains(&name.len())
        || reserved.contains(&name.to_lowercase().as_str())
    {
        Error::new(INVALID_ARGUMENT, format!("\"{name}\" cannot be the name of a server"))
            .hint(format!(
                "Use 1 to {} bytes, and none of: {}.",
                names::LONGEST,
                reserved.join(", ")
            ))
            .raise();
    }
}

fn refusal(name: &ServerName, reason: &str) -> Error {
    Error::new(WRONG_STATE, format!("cannot add server \"{name}\": {reason}"))
}

fn require_another_database(name: &ServerName, server: &Connection) {
    if server.rows::<String>(rpc::EXTENSION_VERSION, &[]).is_empty() {
        refusal(name, "it lacks the shardid extension")
            .hint("Run there: CREATE EXTENSION shardid;")
            .raise();
    }
    if server.call(&calls::identity()) == identity::of_this_instance() {
        refusal(name, "it is this very database")
            .hint("This database is always server 'local'.")
            .raise();
    }
}

fn require_compatible(name: &ServerName, server: &Connection) {
    compatibility::require_same_release("add server", name, server);
    if let Some(mismatch) = compatibility::text_rules(server) {
        refusal(name, &mismatch.problem)
            .detail("A shard there would sort, compare or store text in another way.")
            .hint(format!("Add a database that is made like this: {}", mismatch.remedy))
            .raise();
    }
}

/// It is made up when the first server is added.
fn cluster_name() -> String {
    let here = Membership::read().unwrap_or_else(|| {
        let cluster = spi::text("SELECT gen_random_uuid()::text", &[]).expect("a UUID");
        let here = Membership { cluster, server: ServerName::COORDINATOR };
        here.record();
        here
    });
    here.cluster
}

pub fn remove(typed: &str) {
    step::begin_even_in_a_copy(&format!("remove server \"{typed}\""));
    let name = servers::resolve(typed);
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
    moves::finish_without(&name);
    spi::run("DELETE FROM shardid.servers WHERE name = $1", &[name.as_str().into()]);
    foreign::release(&name);
    if server.is_managed {
        foreign::drop(&name);
    }
}

pub fn set_local_address(host: &str, port: i64, login: &Login) {
    step::begin_even_in_a_copy("set the local address");
    spi::run(
        "INSERT INTO shardid.config (local_host, local_port) VALUES ($1, $2)
         ON CONFLICT (singleton) DO UPDATE SET local_host = $1, local_port = $2",
        &[host.trim().into(), port.into()],
    );
    Subject::LocalAddress.record();
    if foreign::exists(&ServerName::LOCAL) || login.username.is_some() || login.password.is_some() {
        foreign::provide_loopback(login);
        if let Err(error) = Connection::open(&ServerName::LOCAL, Options::default()) {
            pgrx::warning!("cannot connect to {}", error.summary());
        }
    }
}
