//! A data server's copy of the cluster's settings and map: sending it, and taking it in.

use shardid_core::id::Shard;
use shardid_core::layout::DEFAULT;
use shardid_core::server::ServerName;
use shardid_core::state::ShardState;
use shardid_core::term::Term;
use shardid_pg::error::{Error, WRONG_STATE};
use shardid_pg::spi;
use shardid_pg::subtransaction::attempt;
use shardid_pg::text::Text;
use shardid_remote::identity;

use super::objects;
use crate::catalog::nodes::Pool;
use crate::catalog::{self, Config, Membership, Placement, Server, map};
use crate::cluster::rpc::{Connection, calls, copies};
use crate::generator::status::LocalShard;
use crate::pg::relation::{self, Lock};
use crate::time;

/// Tells a data server the epoch, the shard count and who owns the shards that it does not.
pub fn send_map(server: &ServerName, connection: &Connection) {
    if !server.is_local() {
        let mut elsewhere = Placement::all();
        elsewhere.retain(|row| row.server != *server);
        connection.call(&calls::follow(Config::read(), &elsewhere));
        send_pools(connection);
    }
}

/// Tells a data server which numbers of the default layout are in pools, so that `next_id_in` keeps off
/// them there too. It gets no rows to lease, and the names cannot be those of its own pools.
pub fn send_pools(connection: &Connection) {
    let pools = Pool::all().into_iter().filter(|pool| pool.layout.as_deref() == Some(DEFAULT));
    let rows: Vec<String> = pools
        .map(|pool| {
            let name = spi::quote_literal(format!("{} (Coordinator)", pool.name));
            format!("({name}, {}, '0', '{DEFAULT}', {})", pool.size(), pool.nodes.start())
        })
        .collect();
    if !rows.is_empty() {
        connection.run(&format!(
            "DELETE FROM shardid.node_pools WHERE layout IS NOT NULL;
             INSERT INTO shardid.node_pools (name, size, quarantine, layout, first_node) VALUES {}",
            rows.join(", ")
        ));
    }
}

/// Sends it to every server that answers. The others only name an old owner in their errors.
pub fn broadcast_map() {
    for Server { name, .. } in Server::all() {
        if let Err(error) = attempt(|| send_map(&name, &Connection::to(&name))) {
            pgrx::warning!("could not send the new map to {}", error.summary());
        }
    }
}

/// Another server's place in its cluster.
pub fn of(connection: &Connection) -> Option<Membership> {
    let (cluster, server) =
        connection.rows("SELECT cluster, server FROM shardid.membership", &[]).pop()?;
    Some(Membership { cluster, server })
}

/// Gives a data server the cluster's name in another term. Of two coordinators that try at once, one fails.
pub fn change_term(connection: &Connection, from: &str, to: &str) {
    const CHANGE: &str =
        "UPDATE shardid.membership SET cluster = $2 WHERE cluster = $1 RETURNING true";
    if !connection.holds(CHANGE, &[from.into(), to.into()]) {
        identity::superseded().raise();
    }
}

/// Raises unless this database is the one that the caller meant to reach.
pub fn require_identity(expected: &str) {
    let member = Membership::read().map(|here| identity::of_member(&here.cluster, &here.server));
    if member.as_deref() != Some(expected) && identity::of_this_instance() != expected {
        identity::mismatch(expected, member.as_deref()).raise();
    }
}

/// Becomes a data server, and gives up the claim that every new database has on shard 0.
/// `taken` are the names of the cluster's other servers.
pub fn join(wanted: &Membership, taken: &[ServerName], config: Config) {
    let refuse = |reason: String| -> ! {
        Error::new(WRONG_STATE, format!("cannot join the cluster: {reason}"))
            .hint("Add a new database, in which nothing but CREATE EXTENSION shardid has run.")
            .raise()
    };
    map::lock();
    match Membership::read() {
        Some(here) if here.is_coordinator() => refuse("it coordinates a cluster".into()),
        Some(here) if Term::of(&here.cluster).supersedes(Term::of(&wanted.cluster)) => {
            identity::superseded().raise()
        }
        Some(here) if here.cluster == wanted.cluster && here.server == wanted.server => {
            copies::drop_copied_subscriptions();
        }
        Some(here) if here.cluster == wanted.cluster && taken.contains(&here.server) => {
            refuse(format!("it is already in it, as server \"{}\"", here.server))
        }
        here => {
            let returns = here.is_some_and(|here| here.cluster == wanted.cluster);
            if let Some(own) = Placement::all().iter().find(|row| row.is_local()) {
                refuse(format!("it has shards of its own, such as shard {}", own.shard));
            }
            let pool = Pool::all().into_iter().find(|pool| pool.layout.is_some());
            if let Some(pool) = pool.filter(|_| !returns) {
                refuse(format!("it has reserved numbers for node pool \"{}\"", pool.name));
            }
            if !returns && objects::stop_built_in_generator().is_some() {
                refuse("it has minted IDs for shard 0".into());
            }
            spi::run("DELETE FROM shardid.shard_map", &[]);
            map::place(Shard::ZERO, &ServerName::COORDINATOR, ShardState::Active);
        }
    }
    wanted.record();
    take_config(config);
}

/// Takes the cluster's epoch and shard count, unless shards here depend on others.
pub fn take_config(config: Config) {
    let here = Config::read();
    if here == config {
        return;
    }
    relation::lock(catalog::table(catalog::CONFIG), Lock::Exclusive);
    if !LocalShard::all().is_empty() {
        let describe = |Config { epoch_ms, shard_count }| {
            format!(
                "epoch {} and shard count {}",
                time::describe(epoch_ms),
                shard_count.unwrap_or(0)
            )
        };
        Error::new(WRONG_STATE, format!("it has {}", describe(here)))
            .detail(format!("The coordinator has {}.", describe(config)))
            .raise();
    }
    spi::run(
        "INSERT INTO shardid.config (epoch, shard_count) VALUES ($1, $2)
         ON CONFLICT (singleton) DO UPDATE SET epoch = $1, shard_count = $2",
        &[time::timestamp(config.epoch_ms).into(), config.shard_count.into()],
    );
}

/// Notes who owns the shards that live elsewhere, so that a refusal can name the server.
/// It never changes what this database owns.
pub fn take_owners(shards: Vec<i32>, owners: Vec<Text>) {
    spi::run(
        "INSERT INTO shardid.shard_map AS known (shard, server)
         SELECT * FROM unnest($1, $2) AS told(shard, server) WHERE server <> 'local'
         ON CONFLICT (shard) DO UPDATE SET server = excluded.server
         WHERE known.server NOT IN ('local', excluded.server)",
        &[shards.into(), owners.into()],
    );
}
