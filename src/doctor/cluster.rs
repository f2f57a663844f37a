//! The servers of a cluster, and the work that spans them.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use shardid_core::id::Shard;
use shardid_core::server::ServerName;
use shardid_core::state::ShardState;
use shardid_pg::error::OrRaise;
use shardid_pg::spi;
use shardid_remote::Options;

use super::{Finding, Severity, routers, skew};
use crate::catalog::moves::NAME_PREFIX;
use crate::catalog::{
    Config, Membership, Migration, Move, Placement, Router, Server, ServerMigration,
};
use crate::cluster::migrations::differences::{self, Difference, Survey};
use crate::cluster::migrations::{Version, servers};
use crate::cluster::routers::route_check;
use crate::cluster::rpc::compatibility::{self, Mismatch};
use crate::cluster::rpc::{Connection, calls, foreign};
use crate::pg::clock;

/// A server that takes longer over one question counts as unreachable.
const TIMEOUT: Duration = Duration::from_secs(60);

/// What the coordinator expects of its servers.
struct Expected {
    map: BTreeMap<Shard, Placement>,
    migrations: Vec<Migration>,
    moves: Vec<Move>,
    routers: Vec<Router>,
}

pub fn check() -> Vec<Finding> {
    if Membership::read().is_some_and(|here| !here.is_coordinator()) {
        return Vec::new();
    }
    let expected = Expected {
        map: Placement::all().into_iter().map(|row| (row.shard, row)).collect(),
        migrations: Migration::all(),
        moves: Move::unfinished(),
        routers: Router::all(),
    };
    let mut findings = expected.unfinished_work();
    let mut survey = Survey::default();
    findings.extend(expected.check_server(&ServerName::LOCAL, &Connection::InProcess));
    expected.survey(&mut survey, &ServerName::LOCAL, &Connection::InProcess);
    for Server { name, .. } in Server::all() {
        match shardid_remote::try_scope(|| expected.check_remote(&name, &mut survey)) {
            Ok(found) => findings.extend(found),
            Err(error) => {
                let problem = format!("it is unreachable: {}", error.summary());
                findings.push(about_server(
                    Severity::Error,
                    &name,
                    problem,
                    foreign::connection_hint(&name),
                ));
            }
        }
    }
    findings.extend(survey.differences().into_iter().map(|Difference { shard, description }| {
        let problem = format!("its definitions {description}");
        Finding::new(Severity::Warning, format!("shard {shard}"), problem, differences::REMEDY)
    }));
    findings
}

fn about_server(
    severity: Severity,
    server: &ServerName,
    problem: String,
    remedy: impl Into<String>,
) -> Finding {
    Finding::new(severity, format!("server {server}"), problem, remedy)
}

impl Expected {
    fn unfinished_work(&self) -> Vec<Finding> {
        let moves = self.moves.iter().map(|it| {
            let may_refuse_writes = it.step.may_refuse_writes();
            let problem =
                format!("its move to \"{}\" is unfinished, at step {}", it.target, it.step);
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
        let shared = ServerMigration::all().into_iter().filter(|it| !it.is_finished).map(|it| {
            let subject = format!("server migration {}", it.name);
            Finding::new(Severity::Warning, subject, "it is unfinished", it.resume_command())
        });
        let routers = self.routers.iter().filter(|it| !it.is_ready || !it.exists()).map(|it| {
            let remedy = format!(
                "{} {}",
                it.create_command(),
                spi::comment(&format!("or: {}", it.drop_command()))
            );
            Finding::new(
                Severity::Warning,
                format!("router {}", it.name),
                "it is unfinished, or its table is missing",
                remedy,
            )
        });
        let creation = self.map.values().find(|row| !row.is_created()).map(|row| {
            let remedy =
                format!("CALL shardid.create_shards({});", Config::read().shard_count.unwrap_or(0));
            Finding::new(
                Severity::Error,
                "shard map",
                format!("shard {} is not created yet", row.shard),
                remedy,
            )
        });
        moves.chain(migrations).chain(shared).chain(routers).chain(creation).collect()
    }

    fn check_remote(&self, server: &ServerName, survey: &mut Survey) -> Vec<Finding> {
        let connection =
            Connection::open(server, Options { timeout: Some(TIMEOUT), ..Options::default() })
                .or_raise();
        let mut findings = self.check_server(server, &connection);
        findings.extend(clock_skew(server, &connection));
        findings.extend(other_text_rules(server, &connection));
        findings.extend(behind(server, &connection));
        let own: Vec<(bool, String, String, String)> = connection
            .rows("SELECT severity = 'error', subject, problem, remedy FROM shardid.doctor()", &[]);
        findings.extend(own.into_iter().map(|(is_error, subject, problem, remedy)| {
            let severity = if is_error { Severity::Error } else { Severity::Warning };
            Finding::new(severity, format!("{subject} on server {server}"), problem, remedy)
        }));
        self.survey(survey, server, &connection);
        findings
    }

    /// Takes in the server's shards that should be alike. Other findings are about the rest.
    fn survey(&self, survey: &mut Survey, server: &ServerName, connection: &Connection) {
        let last = self.migrations.iter().rfind(|it| it.is_finished).map_or(0, |it| it.version);
        let is_settled = |it: &Version| {
            (it.version, it.parts, it.in_doubt) == (last, 0, false)
                && self.map.get(&it.shard).is_some_and(|row| row.server == *server)
                && self.moves.iter().all(|moving| moving.shard != it.shard)
        };
        let versions = Version::all_on(connection).into_iter().filter(is_settled);
        // Shards that no script has made are the user's to shape.
        let shards: Vec<Shard> = versions.filter(|_| last > 0).map(|it| it.shard).collect();
        survey.add(connection, &shards, None);
    }

    fn check_server(&self, server: &ServerName, connection: &Connection) -> Vec<Finding> {
        let versions = Version::all_on(connection);
        let mut findings = self.ownership(server, connection);
        findings.extend(self.drift(server, &versions));
        findings.extend(self.missing_route_checks(server, connection, &versions));
        findings.extend(routers::check_server(server, connection));
        findings.extend(self.leftovers(server, connection));
        findings
    }

    fn ownership(&self, server: &ServerName, connection: &Connection) -> Vec<Finding> {
        let claims = connection.rows(
            "SELECT shard FROM shardid.shard_map WHERE (server, state) = ('local', 'active')",
            &[],
        );
        let claims: HashSet<Shard> = claims.into_iter().collect();
        let is_settled = |row: &&Placement| {
            row.is_created() && self.moves.iter().all(|it| it.shard != row.shard)
        };
        let finding = |Placement { shard, server: owner, .. }: &Placement| {
            let (problem, place) = match (owner == server, claims.contains(shard)) {
                (true, false) => (
                    format!("it has no owner: server \"{server}\" does not serve it"),
                    ServerName::LOCAL,
                ),
                (false, true) => (
                    format!("it has two owners: \"{owner}\", as the map says, and \"{server}\""),
                    owner.on_data_server(),
                ),
                _ => return None,
            };
            let condition =
                format!("on server \"{server}\", once you know that \"{owner}\" has every row");
            let place = calls::place(*shard, &place, ShardState::Active);
            let remedy = format!("{}; {}", place.sql, spi::comment(&condition));
            Some(Finding::new(Severity::Error, format!("shard {shard}"), problem, remedy))
        };
        self.map.values().filter(is_settled).filter_map(finding).collect()
    }

    fn drift(&self, server: &ServerName, versions: &[Version]) -> Option<Finding> {
        let last = self.migrations.iter().rfind(|it| it.is_finished);
        let fits = last.map_or(0, |it| it.version)..=self.migrations.len() as i32;
        let strays: Vec<&Version> =
            versions.iter().filter(|it| !fits.contains(&it.version)).collect();
        let Version { shard, version, .. } = strays.first()?;
        let problem = format!(
            "{} of its shards are not at migration {}: shard {shard} is at {version}",
            strays.len(),
            fits.start()
        );
        let remedy = last.filter(|last| last.version > *version).map_or(
            "CALL shardid.migrate(name, script); -- for each script that the coordinator has lost"
                .into(),
            Migration::resume_command,
        );
        Some(about_server(Severity::Error, server, problem, remedy))
    }

    fn missing_route_checks(
        &self,
        server: &ServerName,
        connection: &Connection,
        versions: &[Version],
    ) -> Vec<Finding> {
        let finding = |router: &Router| {
            let checked: HashSet<Shard> =
                route_check::all_on(connection, router).iter().map(|it| it.shard).collect();
            let shard =
                versions.iter().map(|it| it.shard).find(|shard| !checked.contains(shard))?;
            let problem = format!("shard {shard} lacks the check of router \"{}\"", router.name);
            Some(about_server(Severity::Warning, server, problem, router.create_command()))
        };
        self.routers.iter().filter(|it| it.is_ready).filter_map(finding).collect()
    }

    fn leftovers(&self, server: &ServerName, connection: &Connection) -> Vec<Finding> {
        let finding = |(kind, name, remedy): (String, String, String)| {
            let problem = format!("{kind} {name} is left over from a move");
            let remedy = format!("{remedy} {}", spi::comment(&format!("on server \"{server}\"")));
            self.moves
                .iter()
                .all(|it| it.name != name)
                .then(|| about_server(Severity::Error, server, problem, remedy))
        };
        let found = connection.rows(include_str!("leftovers.sql"), &[NAME_PREFIX.into()]);
        found.into_iter().filter_map(finding).collect()
    }
}

fn clock_skew(server: &ServerName, connection: &Connection) -> Option<Finding> {
    let asked_ms = clock::unix_ms();
    let problem = skew::problem(connection.row(skew::NOW, &[]), asked_ms, clock::unix_ms())?;
    Some(about_server(Severity::Warning, server, problem, skew::REMEDY))
}

fn other_text_rules(server: &ServerName, connection: &Connection) -> Option<Finding> {
    let Mismatch { problem, remedy } = compatibility::text_rules(connection)?;
    let problem = format!("{problem}, so its shards sort, compare or store text in another way");
    let remedy = format!("{remedy} -- then add that as a server, and drain and remove this one");
    Some(about_server(Severity::Error, server, problem, remedy))
}

/// Another release than the coordinator's, or else a script of `migrate_servers` that it lacks.
fn behind(server: &ServerName, connection: &Connection) -> Option<Finding> {
    if let Some(Mismatch { problem, remedy }) = compatibility::release(server, connection) {
        return Some(about_server(Severity::Warning, server, problem, remedy));
    }
    let last = servers::missing(connection).into_iter().rfind(|it| it.is_finished)?;
    let problem = format!("it has not run server migration \"{}\"", last.name);
    Some(about_server(Severity::Error, server, problem, last.resume_command()))
}
