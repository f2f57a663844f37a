//! The servers of a cluster, and the work that spans them.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use shardid_core::id::Shard;

use super::{Finding, Severity};
use crate::catalog::{CREATING, Config, LOCAL, Placement};
use crate::cluster::member::{COORDINATOR, Membership};
use crate::cluster::migrations::{Migration, Version};
use crate::cluster::moves::{Move, NAME_PREFIX, Step};
use crate::cluster::node::{Node, Row};
use crate::cluster::routers::Router;
use crate::cluster::servers::{self, Server};
use crate::cluster::{foreign, link};
use crate::pg::clock;
use crate::pg::failure::attempt;
use crate::settings;
use crate::spi::quote_literal;

/// A server that takes longer over one question counts as unreachable.
const PATIENCE: Duration = Duration::from_secs(60);

/// What the coordinator expects of its servers.
struct Expected {
    map: BTreeMap<Shard, Placement>,
    migrations: Vec<Migration>,
    moves: Vec<Move>,
    routers: Vec<Router>,
}

pub fn check() -> Vec<Finding> {
    if Membership::read().is_some_and(|here| here.server != COORDINATOR) {
        return Vec::new();
    }
    let expected = Expected {
        map: Placement::all().into_iter().map(|row| (row.shard, row)).collect(),
        migrations: Migration::all(),
        moves: Move::unfinished(),
        routers: Router::all(),
    };
    let mut findings = expected.unfinished_work();
    findings.extend(expected.check_server(LOCAL, &Node::Here));
    for Server { name, .. } in Server::all() {
        match attempt(|| link::scope(|| expected.check_remote(&name))) {
            Ok(found) => findings.extend(found),
            Err(failure) => {
                let problem =
                    format!("it is unreachable: {}", failure.unless_cancelled().summary());
                findings.push(about_server(
                    Severity::Error,
                    &name,
                    problem,
                    foreign::connection_hint(&name),
                ));
            }
        }
    }
    findings
}

fn about_server(
    severity: Severity,
    server: &str,
    problem: String,
    remedy: impl Into<String>,
) -> Finding {
    Finding::new(severity, format!("server {server}"), problem, remedy)
}

impl Expected {
    fn unfinished_work(&self) -> Vec<Finding> {
        let moves = self.moves.iter().map(|it| {
            let may_refuse_writes = matches!(it.step, Step::Switching | Step::Opening);
            let problem =
                format!("its move to \"{}\" is unfinished, at step {}", it.target, it.step.name());
            let severity = if may_refuse_writes { Severity::Error } else { Severity::Warning };
            Finding::new(severity, format!("shard {}", it.shard), problem, it.remedy())
        });
        let migrations = self.migrations.iter().filter(|it| !it.is_finished).map(|it| {
            Finding::new(
                Severity::Warning,
                format!("migration {}", it.name),
                "it is unfinished",
                it.resume_command(),
            )
        });
        let routers = self.routers.iter().filter(|it| !it.is_ready || !it.exists()).map(|it| {
            let remedy = format!("{} -- or: {}", it.create_command(), it.drop_command());
            Finding::new(
                Severity::Warning,
                format!("router {}", it.name),
                "it is unfinished, or its table is missing",
                remedy,
            )
        });
        let creation = self.map.values().find(|row| row.state == CREATING).map(|row| {
            let remedy =
                format!("CALL shardid.create_shards({});", Config::read().shard_count.unwrap_or(0));
            Finding::new(
                Severity::Error,
                "shard map",
                format!("shard {} is not created yet", row.shard),
                remedy,
            )
        });
        moves.chain(migrations).chain(routers).chain(creation).collect()
    }

    fn check_remote(&self, server: &str) -> Vec<Finding> {
        let node = Node::connect(server).impatient(PATIENCE);
        let mut findings = self.check_server(server, &node);
        findings.extend(skew(server, &node));
        findings.extend(node.rows("SELECT * FROM shardid.doctor()", |row| {
            let severity =
                if row.text("severity") == "error" { Severity::Error } else { Severity::Warning };
            let subject = format!("{} on server {server}", row.text("subject"));
            Finding::new(severity, subject, row.text("problem"), row.text("remedy"))
        }));
        findings
    }

    fn check_server(&self, server: &str, node: &Node) -> Vec<Finding> {
        let versions = Version::all_on(node);
        let mut findings = self.ownership(server, node);
        findings.extend(self.drift(server, &versions));
        findings.extend(self.missing_guards(server, node, &versions));
        findings.extend(self.leftovers(server, node));
        findings
    }

    fn ownership(&self, server: &str, node: &Node) -> Vec<Finding> {
        let claims = node.rows(
            "SELECT shard FROM shardid.shard_map WHERE (server, state) = ('local', 'active')",
            |row| Shard::new(row.number("shard")),
        );
        let claims: HashSet<Shard> = claims.into_iter().flatten().collect();
        let is_settled = |row: &&Placement| {
            row.state != CREATING && self.moves.iter().all(|it| it.shard != row.shard)
        };
        let finding = |Placement { shard, server: owner, .. }: &Placement| {
            let (problem, place) = match (owner == server, claims.contains(shard)) {
                (true, false) => {
                    (format!("it has no owner: server \"{server}\" does not serve it"), LOCAL)
                }
                (false, true) => (
                    format!("it has two owners: \"{owner}\", as the map says, and \"{server}\""),
                    servers::name_abroad(owner),
                ),
                _ => return None,
            };
            let remedy = format!(
                "SELECT shardid.node_place({shard}, {}, 'active'); -- on server \"{server}\", once you know that \"{owner}\" has every row",
                quote_literal(place)
            );
            Some(Finding::new(Severity::Error, format!("shard {shard}"), problem, remedy))
        };
        self.map.values().filter(is_settled).filter_map(finding).collect()
    }

    fn drift(&self, server: &str, versions: &[Version]) -> Option<Finding> {
        let last = self.migrations.iter().rfind(|it| it.is_finished);
        let fits = last.map_or(0, |it| it.version)..=self.migrations.len() as i32;
        let adrift: Vec<&Version> =
            versions.iter().filter(|it| !fits.contains(&it.version)).collect();
        let Version { shard, version, .. } = adrift.first()?;
        let problem = format!(
            "{} of its shards are not at migration {}: shard {shard} is at {version}",
            adrift.len(),
            fits.start()
        );
        let remedy = last.filter(|last| last.version > *version).map_or(
            "CALL shardid.migrate(name, script); -- for each script that the coordinator has lost"
                .into(),
            Migration::resume_command,
        );
        Some(about_server(Severity::Error, server, problem, remedy))
    }

    fn missing_guards(&self, server: &str, node: &Node, versions: &[Version]) -> Vec<Finding> {
        let finding = |router: &Router| {
            let guarded: HashSet<Shard> =
                router.guards_on(node).iter().map(|it| it.shard).collect();
            let shard =
                versions.iter().map(|it| it.shard).find(|shard| !guarded.contains(shard))?;
            let problem = format!("shard {shard} lacks the check of router \"{}\"", router.name);
            Some(about_server(Severity::Warning, server, problem, router.create_command()))
        };
        self.routers.iter().filter(|it| it.is_ready).filter_map(finding).collect()
    }

    fn leftovers(&self, server: &str, node: &Node) -> Vec<Finding> {
        let query = format!(
            "SELECT * FROM (
                 SELECT 'slot' AS kind, slot_name AS name,
                        format('SELECT pg_drop_replication_slot(%L);', slot_name) AS remedy
                 FROM pg_replication_slots WHERE database = current_database()
                 UNION ALL
                 SELECT 'subscription', subname, format('ALTER SUBSCRIPTION %I DISABLE; ALTER SUBSCRIPTION %1$I SET (slot_name = NONE); DROP SUBSCRIPTION %1$I;', subname)
                 FROM pg_subscription JOIN pg_database d ON d.oid = subdbid WHERE datname = current_database()
             ) AS found WHERE starts_with(name, '{NAME_PREFIX}')"
        );
        let finding = |row: Row| {
            let (kind, name) = (row.text("kind"), row.text("name"));
            let problem = format!("{kind} {name} is left over from a move");
            let remedy = format!("{} -- on server \"{server}\"", row.text("remedy"));
            self.moves
                .iter()
                .all(|it| it.name != name)
                .then(|| about_server(Severity::Error, server, problem, remedy))
        };
        node.rows(&query, finding).into_iter().flatten().collect()
    }
}

/// Only as much of the difference counts as the round trip cannot explain.
fn skew(server: &str, node: &Node) -> Option<Finding> {
    let asked_ms = clock::unix_ms();
    let there_ms = node.number("(extract(epoch FROM clock_timestamp()) * 1000)::bigint")?;
    let ahead_ms = there_ms - there_ms.clamp(asked_ms, clock::unix_ms().max(asked_ms));
    (ahead_ms.abs() > settings::max_skew_ms() / 2).then(|| {
        let side = if ahead_ms > 0 { "ahead of" } else { "behind" };
        let problem = format!("its clock is {} ms {side} the coordinator's", ahead_ms.abs());
        about_server(
            Severity::Warning,
            server,
            problem,
            "chronyc tracking -- on both machines, or whatever sets their clocks",
        )
    })
}
