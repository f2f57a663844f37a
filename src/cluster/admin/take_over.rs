//! `take_over`: making this database its cluster's one coordinator.
//!
//! It asks every data server before it changes any. Then it moves each to a new term, in which the
//! server turns other coordinators away. If that fails halfway, the next call begins a later term.

use std::collections::{BTreeMap, HashMap};

use shardid_core::id::Shard;
use shardid_core::server::ServerName;
use shardid_core::state::ShardState;
use shardid_core::term::Term;
use shardid_pg::error::{Error, OrRaise, WRONG_STATE};
use shardid_pg::spi::{self, quote_identifier, quote_literal};
use shardid_remote::{Options, identity};

use crate::catalog::sites::Subject;
use crate::catalog::{Config, Membership, Placement, Router, Server, map};
use crate::cluster::routers::partitions;
use crate::cluster::rpc::foreign::loopback;
use crate::cluster::rpc::{self, Connection, calls, copies};
use crate::cluster::shards::membership;
use crate::cluster::step;

const ACTION: &str = "take over";

struct Member {
    name: ServerName,
    connection: Connection,
    /// The cluster's name as it has it.
    cluster: String,
}

pub fn run(can_commit: bool) {
    step::begin_even_in_a_copy(ACTION);
    loopback::take_over();
    let Some(here) = Membership::read() else { return };
    step::require_commits(can_commit, ACTION);
    let members: Vec<Member> = Server::all().into_iter().map(|it| reach(it.name, &here)).collect();
    follow_owners(&members);
    redirect_routers();
    copies::drop_copied_subscriptions();

    let terms = members.iter().map(|it| Term::of(&it.cluster));
    let latest = terms.fold(Term::of(&here.cluster), |a, b| if b.supersedes(a) { b } else { a });
    let cluster = latest.next();
    for Member { name, connection, cluster: earlier } in &members {
        membership::change_term(connection, earlier, &cluster);
        connection.call(&calls::join(&cluster, name, &[], Config::read()));
        membership::send_map(name, connection);
    }
    Membership { cluster, server: ServerName::COORDINATOR }.record();
}

fn reach(name: ServerName, here: &Membership) -> Member {
    Subject::Server(&name).record();
    let hint = format!(
        "Every data server must answer. If it was restored, give its address to shardid.add_server. If it has moved, use ALTER SERVER {}.",
        quote_identifier(&name)
    );
    let link = shardid_remote::open(&name, Options { is_joining: true, ..Options::default() });
    let connection = Connection::Remote(link.map_err(|error| error.or_hint(&hint)).or_raise());
    let version = |on: &Connection| on.rows::<String>(rpc::EXTENSION_VERSION, &[]).pop();
    let found = version(&connection).and_then(|_| membership::of(&connection));
    let is_expected = |it: &&Membership| {
        it.server == name && Term::of(&it.cluster).cluster == Term::of(&here.cluster).cluster
    };
    let Some(there) = found.as_ref().filter(is_expected) else {
        let found = found.map(|it| identity::of_member(&it.cluster, &it.server));
        let error =
            identity::mismatch(&identity::of_member(&here.cluster, &name), found.as_deref());
        error.about(&format!("server \"{name}\"")).hint(hint).raise()
    };
    if version(&connection) != version(&Connection::InProcess) {
        Error::new(
            WRONG_STATE,
            format!("cannot {ACTION}: server \"{name}\" has another version of shardid"),
        )
        .hint("On the older one, run: ALTER EXTENSION shardid UPDATE;")
        .raise();
    }
    Member { cluster: there.cluster.clone(), name, connection }
}

/// The map is as old as the backup, and each server knows which shards it serves now.
fn follow_owners(members: &[Member]) {
    const SERVED: &str =
        "SELECT shard FROM shardid.shard_map WHERE (server, state) = ('local', 'active')";
    let mut owners: BTreeMap<Shard, Vec<&ServerName>> = BTreeMap::new();
    let (local, in_process) = (ServerName::LOCAL, Connection::InProcess);
    let others = members.iter().map(|it| (&it.name, &it.connection));
    for (name, connection) in [(&local, &in_process)].into_iter().chain(others) {
        for shard in connection.rows(SERVED, &[]) {
            owners.entry(shard).or_default().push(name);
        }
    }
    if let Some(rivals) = owners.values().find(|it| it.len() > 1) {
        let shared = owners.iter().filter(|(_, it)| *it == rivals).map(|(shard, _)| *shard);
        refuse_two_owners(&shared.collect::<Vec<_>>(), rivals[0], rivals[1]);
    }
    let mut unowned = Vec::new();
    for Placement { shard, server, state } in Placement::all() {
        match owners.get(&shard).map(|it| it[0]) {
            Some(owner) if *owner != server => {
                pgrx::notice!("shard {shard} has moved from \"{server}\" to \"{owner}\"");
                map::place(shard, owner, ShardState::Active);
            }
            None if state == ShardState::Active => unowned.push(shard),
            _ => {}
        }
    }
    if let Some(shard) = unowned.first() {
        Error::new(
            WRONG_STATE,
            format!("no server serves {} of the shards, such as shard {shard}", unowned.len()),
        )
        .hint("See: SELECT * FROM shardid.doctor();")
        .warn();
    }
}

/// Both would mint for the shards, and only the user knows which backup is the later.
fn refuse_two_owners(shards: &[Shard], first: &ServerName, second: &ServerName) -> ! {
    let list = spi::array_literal(shards, "integer");
    let yield_to = |owner: &ServerName| {
        let owner = quote_literal(owner.on_data_server());
        format!("SELECT shardid.node_place(shard, {owner}, 'active') FROM unnest({list}) AS shard;")
    };
    let message =
        format!("cannot {ACTION}: both \"{first}\" and \"{second}\" serve shard {}", shards[0]);
    Error::new(WRONG_STATE, message)
        .detail("One of them was restored from before the shard moved.")
        .hint(format!(
            "If \"{first}\" has the older rows, run there: {} If \"{second}\" has, run there: {}",
            yield_to(second),
            yield_to(first)
        ))
        .raise()
}

/// Points each partition at the server that the map names.
fn redirect_routers() {
    const PARTITIONS: &str = "
        SELECT relname::text, srvname::text FROM pg_inherits JOIN pg_class ON pg_class.oid = inhrelid
        JOIN pg_foreign_table ON ftrelid = inhrelid JOIN pg_foreign_server ON pg_foreign_server.oid = ftserver
        WHERE inhparent = to_regclass($1)";
    let map = Placement::all();
    for router in Router::all() {
        let read = |row: &spi::Row| (row.text("relname"), row.text("srvname"));
        let servers: HashMap<String, String> =
            HashMap::from_iter(spi::select(PARTITIONS, &[router.parent().into()], read));
        for Placement { shard, server, .. } in &map {
            if servers
                .get(&router.partition_name(*shard))
                .is_some_and(|it| it != server.foreign_server())
            {
                partitions::lock(&router);
                partitions::redirect(&router, *shard, server);
            }
        }
    }
}
