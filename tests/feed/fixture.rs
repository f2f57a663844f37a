//! Databases and servers with a feed, and the calls that most tests make.

use std::thread;
use std::time::Duration;

use shardid_harness::{Builder, Cluster, Connection, Server, TestDatabase};

pub const SHARDS: i64 = 4;

/// One database, with its users placed by key.
pub fn feed(settings: &[&str]) -> (TestDatabase, Connection) {
    let database = bare_database(settings);
    let db = with_feed(database.connect());
    (database, db)
}

/// The same, for a test that starts workers, or stops or copies its server.
pub fn feed_on_own_server(settings: &[&str]) -> (Server, Connection) {
    let server = builder(settings).start_bare();
    let db = with_feed(server.connect());
    (server, db)
}

fn with_feed(mut db: Connection) -> Connection {
    db.run("CREATE EXTENSION shardid");
    db.run(&format!("CALL shardid.create_shards({SHARDS})"));
    set_up(&mut db);
    db
}

pub fn bare_database(settings: &[&str]) -> TestDatabase {
    settings.iter().fold(TestDatabase::create_bare(), |database, line| database.set(line))
}

pub fn builder(settings: &[&str]) -> Builder {
    settings.iter().fold(Server::builder(), |builder, line| builder.set(line))
}

pub fn set_up(db: &mut Connection) {
    db.run("CREATE EXTENSION shardid_feed");
    db.run("CALL feed.setup()");
}

/// A coordinator that keeps some of the shards, and two more servers, `a` and `b`.
pub fn cluster(settings: &[&str]) -> (Cluster, Connection) {
    cluster_of(settings, 6, &["local", "a", "b"])
}

/// A coordinator that keeps half of the shards, and server `a`.
pub fn pair(shards: i64) -> (Cluster, Connection) {
    cluster_of(&[], shards, &["local", "a"])
}

fn cluster_of(settings: &[&str], shards: i64, servers: &[&str]) -> (Cluster, Connection) {
    let cluster = Cluster::unjoined(&Cluster::builder(builder(settings)), servers.len() - 1);
    (0..cluster.data.len()).for_each(|index| cluster.add(index));
    let mut db = cluster.connect();
    db.run(&format!("CALL shardid.create_shards({shards}, '{{{}}}')", servers.join(",")));
    set_up(&mut db);
    (cluster, db)
}

/// A table of every local shard, for a `FROM`.
pub fn everywhere(table: &str) -> String {
    let shards: Vec<_> =
        (0..SHARDS).map(|shard| format!("TABLE shard_{shard:04}.{table}")).collect();
    format!("({}) AS {table}", shards.join(" UNION ALL "))
}

pub trait Feed {
    fn follow(&mut self, follower: i64, followee: i64);
    fn publish(&mut self, author: i64) -> i64;
    /// Returns the IDs newest first, as a timeline has them.
    fn publish_many(&mut self, author: i64, count: usize) -> Vec<i64>;
    fn fan_out(&mut self);
    fn backlog(&mut self) -> i64;
    /// The whole timeline, read a few posts at a time.
    fn timeline(&mut self, user: i64) -> Vec<i64>;
    /// What is stored in a local inbox, newest first, repeats included.
    fn inbox(&mut self, user: i64) -> Vec<i64>;
    /// Follows, has the inbox built, and drains the queue.
    fn subscribe(&mut self, follower: i64, followee: i64) {
        self.follow(follower, followee);
        self.timeline(follower);
        self.fan_out();
    }
    /// A user whose shard is on this server.
    fn user_on(&mut self, server: &str) -> i64;
}

impl Feed for Connection {
    fn follow(&mut self, follower: i64, followee: i64) {
        self.run(&format!("SELECT feed.follow({follower}, {followee})"));
    }

    fn publish(&mut self, author: i64) -> i64 {
        self.publish_many(author, 1)[0]
    }

    fn publish_many(&mut self, author: i64, count: usize) -> Vec<i64> {
        let posts = self.column(&format!(
            "SELECT feed.publish({author}, 'post') FROM generate_series(1, {count}) ORDER BY 1 DESC"
        ));
        // Within a millisecond IDs sort by shard, and tests expect the next post to sort after these.
        thread::sleep(Duration::from_millis(1));
        posts
    }

    #[track_caller]
    fn fan_out(&mut self) {
        self.run("CALL feed.fan_out()");
    }

    fn backlog(&mut self) -> i64 {
        self.value("SELECT sum(events)::bigint FROM feed.backlog")
    }

    fn timeline(&mut self, user: i64) -> Vec<i64> {
        let mut ids: Vec<i64> = Vec::new();
        loop {
            let before = ids.last().map_or("NULL".into(), i64::to_string);
            let page =
                self.column(&format!("SELECT post_id FROM feed.timeline({user}, {before}, 7)"));
            ids.extend(&page);
            if page.len() < 7 {
                return ids;
            }
        }
    }

    fn inbox(&mut self, user: i64) -> Vec<i64> {
        let inboxes = everywhere("feed_inboxes");
        self.column(&format!(
            "SELECT unnest(recent || older) FROM {inboxes} WHERE user_id = {user} ORDER BY 1 DESC"
        ))
    }

    fn user_on(&mut self, server: &str) -> i64 {
        self.value(&format!(
            "SELECT min(shard)::bigint FROM shardid.shard_map WHERE server = '{server}'"
        ))
    }
}
