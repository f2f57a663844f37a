//! This backend's dblink connections to the other servers, which need shardid but not this extension.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use crate::error::*;
use crate::id::Shard;
use crate::pg::{self, spi};
use crate::shards::{self, Call, Statement};
use crate::value::{Row, Text, Value};

/// A delivery must be on the other server's disk before its event is deleted.
const SESSION: &str = "
    SET search_path = pg_catalog, pg_temp;
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off';
    SET default_transaction_isolation = 'read committed';
    SET plan_cache_mode = force_generic_plan;";

thread_local! {
    /// A link is taken out while in use, so one that an error left in an unknown state is opened afresh.
    static IDLE: RefCell<HashMap<String, Link>> = RefCell::default();
    /// The servers that could not be reached, while someone wants that remembered.
    static UNREACHABLE: RefCell<Option<HashSet<String>>> = RefCell::default();
}

/// While it lives, a server that refused one connection is not waited for again.
pub struct FailFast(());

impl FailFast {
    pub fn begin() -> Self {
        UNREACHABLE.set(Some(HashSet::new()));
        Self(())
    }
}

impl Drop for FailFast {
    fn drop(&mut self) {
        UNREACHABLE.set(None);
    }
}

struct Link {
    name: String,
    /// The quoted name of dblink's schema.
    dblink: String,
    /// The foreign server's options when it was opened.
    options: Text,
    /// The name of each statement that is prepared for a shard.
    prepared: HashMap<(*const str, Shard), String>,
}

impl Link {
    fn to(server: &str) -> Self {
        // Each role has a user mapping, and so a connection, of its own. A name must be short.
        let digest = BuildHasherDefault::<DefaultHasher>::new().hash_one(server);
        let name = format!("shardid_feed {} {digest:x}", pg::process::user().to_u32());
        let idle = IDLE.with_borrow_mut(|idle| idle.remove(&name));
        idle.filter(|link| link.is_sound(server)).unwrap_or_else(|| Self::open(name, server))
    }

    /// Notices a changed address or a restarted server, without a round trip. It takes one
    /// read to get a server's farewell, and another to see that it has hung up.
    fn is_sound(&self, server: &str) -> bool {
        const SOUND: &str = "
            SELECT CASE WHEN $1 = ANY ({dblink}.dblink_get_connections()) AND concat(srvoptions) = $3
                        THEN {dblink}.dblink_is_busy($1) + {dblink}.dblink_is_busy($1) = 0
                             AND {dblink}.dblink_error_message($1) = 'OK'
                        ELSE false END
            FROM pg_foreign_server WHERE srvname = $2::name";
        self.call(SOUND, &[server.into(), Value::Text(self.options.clone())])
            .pop()
            .is_some_and(|mut row| row.bool())
    }

    fn open(name: String, server: &str) -> Self {
        const FIND: &str = "
            SELECT extnamespace::regnamespace::text, concat(srvoptions)
            FROM pg_extension, pg_foreign_server WHERE extname = 'dblink' AND srvname = $1::name";
        const CLOSE: &str = "
            SELECT {dblink}.dblink_disconnect($1)
            WHERE $1 = ANY ({dblink}.dblink_get_connections())";
        let Some(mut row) = spi::query(FIND, &[server.into()]).pop() else {
            let message = format!("this database has no connection to server \"{server}\"");
            Error::new(ERRCODE_UNDEFINED_OBJECT, message)
                .hint("Call the feed's functions on the coordinator.")
                .raise()
        };
        let link =
            Self { name, dblink: row.string(), options: row.text(), prepared: HashMap::new() };
        link.call(CLOSE, &[]);
        link.connect(server);
        let planner = shards::PLANNER.iter().map(|(name, value)| {
            format!("SET {} = {};", name.to_string_lossy(), value.to_string_lossy())
        });
        link.run(&(SESSION.to_owned() + &planner.collect::<String>()));
        link
    }

    fn connect(&self, server: &str) {
        let known = UNREACHABLE
            .with_borrow(|servers| servers.iter().any(|servers| servers.contains(server)));
        let outcome = if known {
            Err(Error::new(
                ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION,
                "the last attempt failed",
            ))
        } else {
            pg::transaction::attempt(|| {
                self.call("SELECT {dblink}.dblink_connect($1, $2)", &[server.into()])
            })
        };
        if let Err(error) = outcome {
            UNREACHABLE.with_borrow_mut(|servers| {
                servers.as_mut().map(|servers| servers.insert(server.into()))
            });
            error.during(&format!("cannot reach server \"{server}\"")).raise();
        }
    }

    /// Calls dblink with the connection's name as `$1`.
    fn call(&self, sql: &'static str, others: &[Value]) -> Vec<Row> {
        let parameters = [&[self.name.as_str().into()], others].concat();
        spi::query_with(sql, &[("{dblink}", &self.dblink)], &parameters)
    }

    fn run(&self, commands: &str) {
        self.call("SELECT {dblink}.dblink_exec($1, $2)", &[commands.into()]);
    }

    /// Planning a statement would cost the other server more than running it.
    fn prepare(&mut self, statement: &Statement, calls: &[&Call]) {
        let mut commands = String::new();
        if self.prepared.len() >= spi::MAX_PLANS {
            self.prepared.clear();
            commands += "DEALLOCATE ALL;";
        }
        for (shard, parameters) in calls {
            let number = self.prepared.len();
            self.prepared.entry((statement.sql, *shard)).or_insert_with(|| {
                let types = parenthesised(parameters.iter().map(|value| type_of(value).into()));
                let types = String::from_utf8_lossy(&types);
                let sql = statement.sql.replace("{shard}", &shards::schema(*shard));
                commands += &format!("PREPARE feed_{number} {types} AS {sql};");
                format!("feed_{number}")
            });
        }
        if !commands.is_empty() {
            self.run(&commands);
        }
    }

    /// Starts the calls, which the server runs as one transaction.
    fn send(&mut self, statement: &Statement, calls: &[&Call]) {
        // After a failed send there is no result, which would look like an empty one.
        const SEND: &str = "SELECT {dblink}.dblink_send_query($1, $2) = 1";
        self.prepare(statement, calls);
        let execute = |(shard, parameters): &&Call| {
            let name = &self.prepared[&(statement.sql as *const str, *shard)];
            let arguments = parenthesised(parameters.iter().map(literal));
            [b"EXECUTE ", name.as_bytes(), &arguments, b";"].concat()
        };
        let query = Value::Text(calls.iter().flat_map(execute).collect());
        if !self.call(SEND, &[query]).remove(0).bool() {
            Error::new(ERRCODE_CONNECTION_FAILURE, "lost the connection to a shard's server")
                .raise();
        }
    }

    /// Each call has a result. One more, which is empty, frees the connection.
    fn receive(self, columns: &str, calls: usize) -> Vec<Row> {
        const RESULT: &str = "SELECT * FROM {dblink}.dblink_get_result($1) AS result ({columns})";
        let blanks = [("{columns}", columns), ("{dblink}", &self.dblink)];
        let result = |_| spi::query_with(RESULT, &blanks, &[self.name.as_str().into()]);
        let rows = (0..=calls).flat_map(result).collect();
        IDLE.with_borrow_mut(|idle| idle.insert(self.name.clone(), self));
        rows
    }
}

/// Starts the calls on a server, and returns what waits for their rows.
pub fn start(
    server: &str,
    statement: &Statement,
    calls: &[&Call],
) -> impl FnOnce() -> Vec<Row> + use<> {
    let (mut link, columns, count) = (Link::to(server), statement.columns, calls.len());
    link.send(statement, calls);
    move || link.receive(columns, count)
}

/// SQL has no empty list.
fn parenthesised(items: impl Iterator<Item = Text>) -> Text {
    let list = items.collect::<Vec<_>>().join(&b',');
    if list.is_empty() { list } else { [b"(", &list[..], b")"].concat() }
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Bool(_) => "boolean",
        Value::Int(_) => "bigint",
        Value::Ints(_) => "bigint[]",
        Value::Text(_) | Value::Null => "text",
    }
}

fn literal(value: &Value) -> Text {
    match value {
        Value::Null => "NULL".into(),
        Value::Bool(truth) => truth.to_string().into(),
        Value::Int(number) => number.to_string().into(),
        Value::Ints(numbers) => {
            let numbers: Vec<String> = numbers.iter().map(i64::to_string).collect();
            format!("'{{{}}}'", numbers.join(",")).into()
        }
        Value::Text(_) => {
            spi::query("SELECT quote_literal($1)", std::slice::from_ref(value)).remove(0).text()
        }
    }
}
