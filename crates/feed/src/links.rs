//! This backend's dblink connections to the other servers, which need shardid but not this extension.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use crate::error::*;
use crate::id::Shard;
use crate::pg::{self, spi};
use crate::shards::{self, Call, Statement};
use crate::value::{Row, Text, Value};

/// The planner's time grows faster than the number of branches in a query.
const SHARDS_PER_QUERY: usize = 100;

/// A delivery must be on the other server's disk before its event is deleted.
const SESSION: &str = "
    SET search_path = pg_catalog, pg_temp;
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off';
    SET default_transaction_isolation = 'read committed';";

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
        let link = Self { name, dblink: row.string(), options: row.text() };
        link.call(CLOSE, &[]);
        link.connect(server);
        let planner = shards::PLANNER.iter().map(|(name, value)| {
            format!("SET {} = {};", name.to_string_lossy(), value.to_string_lossy())
        });
        let settings = SESSION.to_owned() + &planner.collect::<String>();
        link.call("SELECT {dblink}.dblink_exec($1, $2)", &[settings.as_str().into()]);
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

    fn send(&self, query: Text) {
        // After a failed send there is no result, which would look like an empty one.
        const SEND: &str = "SELECT {dblink}.dblink_send_query($1, $2) = 1";
        if !self.call(SEND, &[Value::Text(query)]).remove(0).bool() {
            Error::new(ERRCODE_CONNECTION_FAILURE, "lost the connection to a shard's server")
                .raise();
        }
    }

    fn receive(&self, columns: &str) -> Vec<Row> {
        const RESULT: &str = "SELECT * FROM {dblink}.dblink_get_result($1) AS result ({columns})";
        let blanks = [("{columns}", columns), ("{dblink}", &self.dblink)];
        let result = || spi::query_with(RESULT, &blanks, &[self.name.as_str().into()]);
        let rows = result();
        // The second is empty. It frees the connection, and reports a commit that failed.
        result();
        rows
    }

    fn release(self) {
        IDLE.with_borrow_mut(|idle| idle.insert(self.name.clone(), self));
    }
}

pub fn run(server: &str, statement: &Statement, shard: Shard, parameters: &[Value]) -> Vec<Row> {
    let link = Link::to(server);
    link.send(render(statement, shard, parameters));
    let rows = link.receive(statement.columns);
    link.release();
    rows
}

/// Queries that the servers are working on, each with those still to be sent after it.
pub struct Pending {
    columns: &'static str,
    links: Vec<(Link, std::vec::IntoIter<Text>)>,
}

pub fn send_all(statement: &Statement, calls: BTreeMap<String, Vec<&Call>>) -> Pending {
    let start = |(server, calls): (String, Vec<_>)| {
        let queries: Vec<Text> =
            calls.chunks(SHARDS_PER_QUERY).map(|calls| union(statement, calls)).collect();
        let (link, mut queries) = (Link::to(&server), queries.into_iter());
        link.send(queries.next().expect("a server has a call"));
        (link, queries)
    };
    Pending { columns: statement.columns, links: calls.into_iter().map(start).collect() }
}

impl Pending {
    pub fn rows(self) -> Vec<Row> {
        let mut rows = Vec::new();
        for (link, queries) in self.links {
            rows.extend(link.receive(self.columns));
            for query in queries {
                link.send(query);
                rows.extend(link.receive(self.columns));
            }
            link.release();
        }
        rows
    }
}

/// One query for many shards. `WITH` lets its branches be writes.
fn union(statement: &Statement, calls: &[&Call]) -> Text {
    let definitions = calls.iter().map(|(shard, parameters)| {
        [format!("s{shard} AS (").as_bytes(), &render(statement, *shard, parameters), b")"].concat()
    });
    let branches: Vec<String> = calls.iter().map(|(shard, _)| format!(" TABLE s{shard}")).collect();
    let definitions = definitions.collect::<Vec<_>>().join(&b',');
    [b"WITH ", definitions.as_slice(), branches.join(" UNION ALL").as_bytes()].concat()
}

/// dblink has no parameters, so `$1` to `$9` become literals, in one pass that never reads a value as SQL.
fn render(statement: &Statement, shard: Shard, parameters: &[Value]) -> Text {
    let sql = statement.sql.replace("{shard}", &shards::schema(shard));
    let mut pieces = sql.split('$').map(str::as_bytes);
    let mut query = Text::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        query.extend(literal(&parameters[usize::from(piece[0] - b'1')]));
        query.extend(&piece[1..]);
    }
    query
}

fn literal(value: &Value) -> Text {
    match value {
        Value::Null => "NULL::text".into(),
        Value::Bool(truth) => truth.to_string().into(),
        Value::Int(number) => format!("'{number}'::bigint").into(),
        Value::Ints(numbers) => {
            let numbers: Vec<String> = numbers.iter().map(i64::to_string).collect();
            format!("'{{{}}}'::bigint[]", numbers.join(",")).into()
        }
        Value::Text(_) => {
            spi::query("SELECT quote_literal($1) || '::text'", std::slice::from_ref(value))
                .remove(0)
                .text()
        }
    }
}
