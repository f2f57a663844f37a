//! `migrate_servers`: scripts for what the shards share, run once in each server's database.
//!
//! The coordinator runs a script in the transaction that stores it, so one that is wrong leaves nothing
//! behind. Each database notes a script's name in the transaction that runs it, and never runs it again.

use shardid_core::server::ServerName;
use shardid_pg::error::{Error, INVALID_ARGUMENT, OrRaise, WRONG_STATE};
use shardid_pg::{plan, spi};

use super::runner::Runner;
use super::{hints, script, settings};
use crate::catalog::{self, Script, Server, ServerMigration};
use crate::citus::schemas;
use crate::cluster::rpc::{Connection, calls, compatibility};
use crate::cluster::turn::{self, Mode};
use crate::cluster::{lock_retry, step};
use crate::pg::relation::{self, Lock};

/// Stores a new script, and runs it here. With none, the stored one is meant. Says whether to go on.
pub fn begin(name: &str, text: Option<&str>, can_commit: bool) -> bool {
    let action = format!("run server migration \"{name}\"");
    step::require_able(&action);
    if !ServerMigration::named(name).is_some_and(|it| it.is_finished) {
        turn::take(Mode::Exclusive);
    }
    step::begin(&action);
    match (ServerMigration::named(name), text) {
        (None, None) => ServerMigration::unknown(name).raise(),
        (None, Some(text)) => store(name, script::without_mark(text), can_commit, &action),
        (Some(stored), Some(text)) if !script::is_same(&stored.script.text, text) => Error::new(
            WRONG_STATE,
            format!("server migration \"{name}\" has already run with another script"),
        )
        .hint("Put the change in a new one, or change what other servers will run with shardid.amend_server_migration.")
        .raise(),
        (Some(stored), _) if !stored.is_finished => require_commits(can_commit),
        // There is nothing to do, but for a server that has lost it since.
        _ => return can_commit,
    }
    true
}

fn store(name: &str, text: &str, can_commit: bool, action: &str) {
    let settings = settings::current();
    let script = Script::new(&settings, text);
    require_one_transaction(name, &script);
    let history = ServerMigration::all();
    if let Some(last) = history.iter().find(|it| !it.is_finished) {
        let reason = format!("server migration \"{}\" is unfinished", last.name);
        Error::new(WRONG_STATE, format!("cannot {action}: {reason}"))
            .hint(format!("Finish it: {}", last.resume_command()))
            .raise();
    }
    require_commits(can_commit);
    // Each is reached, and found able to run it, before anything changes.
    for Server { name, .. } in Server::all() {
        connect(&name);
    }
    let version = history.last().map_or(1, |it| it.version + 1);
    spi::run(
        "INSERT INTO shardid.server_migrations (version, name, script, settings) VALUES ($1, $2, $3, $4)",
        &[version.into(), name.into(), text.into(), settings.into()],
    );
    let work = || run_here(name, &script);
    shardid_pg::subtransaction::about("server \"local\"", || {
        if can_commit && may_retry() {
            lock_retry::here_in("public", &tables_of(name), work)
        } else {
            work()
        }
    });
}

fn require_commits(can_commit: bool) {
    if !Server::all().is_empty() {
        step::require_commits(can_commit, "migrate other servers");
    }
}

fn require_one_transaction(name: &str, script: &Script) {
    if script::needs_own_connection(&script::checked_parts(name, script, hints::for_servers)) {
        Error::new(
            INVALID_ARGUMENT,
            format!("server migration \"{name}\" must fit in one transaction"),
        )
        .hint("Leave out CONCURRENTLY, REINDEX and VACUUM.")
        .raise();
    }
}

/// Brings every data server as far as a stored script.
pub fn finish(name: &str) {
    step::begin(&format!("run server migration \"{name}\""));
    let goal =
        ServerMigration::named(name).unwrap_or_else(|| ServerMigration::unknown(name).raise());
    for Server { name, .. } in Server::all() {
        run_missing(&name, &connect(&name), |it| it.version <= goal.version);
    }
    spi::run(
        "UPDATE shardid.server_migrations SET finished = true WHERE version = $1 AND NOT finished",
        &[goal.version.into()],
    );
}

fn connect(name: &ServerName) -> Connection {
    let server = Connection::separate(name);
    compatibility::require_same_release("migrate server", name, &server);
    server
}

/// Gives a server that is being added what the others have. An unfinished script reaches it when it is resumed.
pub fn catch_up(name: &ServerName, server: &Connection) {
    run_missing(name, server, |it| it.is_finished);
}

/// The scripts that a data server has yet to run, in order.
pub fn missing(server: &Connection) -> Vec<ServerMigration> {
    let mut history = ServerMigration::all();
    if !history.is_empty() {
        let applied: Vec<String> =
            server.rows("SELECT name FROM shardid.applied_server_migrations", &[]);
        history.retain(|it| !applied.contains(&it.name));
    }
    history
}

fn run_missing(name: &ServerName, server: &Connection, is_due: impl Fn(&ServerMigration) -> bool) {
    const USERS: &str = "
        SELECT ARRAY(SELECT coalesce(pid, 0)::bigint FROM pg_locks JOIN pg_database d ON d.oid = database JOIN pg_class c ON c.oid = relation
                     WHERE granted AND datname = current_database() AND relnamespace = to_regnamespace('public'))";
    for migration in missing(server).into_iter().take_while(is_due) {
        let call = calls::migrate_server(&migration);
        if may_retry() {
            lock_retry::retry_naming(
                &tables_of(&migration.name),
                || server.oldest_of(USERS, &[]),
                |timeout| server.run(&format!("{}; {}", timeout.statement(), call.sql)),
            );
        } else {
            server.call(&call);
        }
        pgrx::notice!("server migration \"{}\" has run on server \"{name}\"", migration.name);
    }
}

/// A `lock_timeout` of the user's own is an error as usual.
fn may_retry() -> bool {
    shardid_pg::settings::get(c"lock_timeout") == "0"
}

fn tables_of(name: &str) -> String {
    format!("the tables of server migration \"{name}\"")
}

/// Runs a script in this database, unless one of that name has run.
pub fn run_here(name: &str, script: &Script) {
    const NOTE: &str = "
        INSERT INTO shardid.applied_server_migrations (name) VALUES ($1) ON CONFLICT DO NOTHING RETURNING true";
    // A coordinator that died may have left the same script running.
    relation::lock(catalog::table(c"applied_server_migrations"), Lock::ShareRowExclusive);
    if plan::query::<bool>(NOTE, &[name.into()]).is_empty() {
        return;
    }
    let entering = format!("SET search_path = public, {}", catalog::extension_schema());
    let runner = Runner::new(script);
    schemas::prepare_for_script();
    let subject = format!("server migration \"{name}\" failed");
    let work = || settings::lent_to_workers(script, || runner.run("public", &entering));
    runner.attempt(&subject, work).or_raise();
}

/// Replaces a script, for the servers that have yet to run it.
pub fn amend(name: &str, text: &str) {
    step::begin(&format!("amend server migration \"{name}\""));
    let stored =
        ServerMigration::named(name).unwrap_or_else(|| ServerMigration::unknown(name).raise());
    let text = script::without_mark(text);
    require_one_transaction(name, &stored.script.with_text(text));
    spi::run(
        "UPDATE shardid.server_migrations SET script = $2 WHERE version = $1",
        &[stored.version.into(), text.into()],
    );
}
