//! The generated graph, in plain tables and in the feed's.

use shardid_benches::server;
use shardid_harness::{Connection, Server};

pub const READERS: std::ops::Range<i64> = 99_900..100_000;

/// User `n - 1` has `90,000 / n` followers besides the readers, who each follow 200 drawn by
/// the same law. Everyone has 10 posts over 30 days, and 3 posts in 10 have been liked.
const PLAIN_TABLES: &str = "
    CREATE UNLOGGED TABLE follows AS
        SELECT (rank * 104729 + n * 7919) % 99900 AS follower, rank - 1 AS followee
        FROM generate_series(1::bigint, 90000) AS rank, generate_series(1, 90000 / rank) AS n
        UNION ALL
        SELECT reader, followee FROM generate_series(99900, 99999) AS reader,
            LATERAL (SELECT floor(99900 ^ (abs(hashint8(reader * 1000 + draw)) / 2147483648.0::float8))::bigint - 1 AS followee
                     FROM generate_series(1, 999) AS draw GROUP BY 1 ORDER BY min(draw) LIMIT 200) AS drawn;
    DELETE FROM follows WHERE follower = followee;
    CREATE UNLOGGED TABLE posts AS
        SELECT make_id(to_timestamp({now}) - (1000000 - n) * interval '2592 ms', author % {shards}, 0) AS id, author,
               repeat(md5(n::text), 4) AS body, NULL::jsonb AS media,
               CASE WHEN abs(hashint8(n)) % 10 < 3 THEN 1 + n % 50 ELSE 0 END AS likes,
               0::bigint AS comments, 0::bigint AS shares
        FROM generate_series(0::bigint, 999999) AS n, LATERAL (SELECT (n * 7919 + n / 100000 * 31337) % 100000 AS author) AS chosen";

const INDEXES_FOR_LOADING: &str = "
    CREATE INDEX by_author ON posts ((author % {shards}));
    CREATE INDEX by_follower ON follows ((follower % {shards}));
    CREATE INDEX by_followee ON follows ((followee % {shards}));
    ANALYZE posts, follows";

const PLAIN_INDEXES: &str = "
    ALTER TABLE follows ADD PRIMARY KEY (follower, followee);
    ALTER TABLE posts ADD PRIMARY KEY (id);
    CREATE INDEX ON posts (author, id)";

/// What the calls and the workers would have stored, in seconds instead of an hour.
const ONE_SHARD: &str = "
    INSERT INTO {schema}.feed_posts SELECT id, author, body, media FROM posts WHERE author % {shards} = {shard};
    INSERT INTO {schema}.feed_counts SELECT id, id, likes, comments, shares FROM posts WHERE author % {shards} = {shard} AND likes > 0;
    INSERT INTO {schema}.feed_follows SELECT * FROM follows WHERE follower % {shards} = {shard} ORDER BY 1, 2;
    INSERT INTO {schema}.feed_followers SELECT followee, follower, 0 FROM follows WHERE followee % {shards} = {shard} ORDER BY 1, 2;
    INSERT INTO {schema}.feed_authors SELECT author_id, count(*), count(*) > 10000 FROM {schema}.feed_followers GROUP BY 1";

pub struct Feed {
    /// The first is the coordinator, and keeps its share of the shards.
    pub servers: Vec<Server>,
    pub db: Connection,
}

/// A feed with no user. The servers' lock tables have the default size.
pub fn empty(count: usize, shards: i64) -> Feed {
    let start = |_| {
        server()
            .set("shared_buffers = 1GB")
            .set("max_wal_size = 8GB")
            .set("work_mem = 32MB")
            .start()
    };
    let servers: Vec<Server> = (0..count).map(start).collect();
    let mut db = servers[0].connect();
    let mut names = vec!["local".to_owned()];
    for server in &servers[1..] {
        let name = format!("port_{}", server.port);
        db.run(&format!("SELECT shardid.add_server('{name}', '127.0.0.1', {})", server.port));
        names.push(name);
    }
    db.run(&format!("CALL shardid.create_shards({shards}, '{{{}}}')", names.join(",")));
    db.run("CREATE EXTENSION shardid_feed");
    db.run("CALL feed.setup()");
    Feed { servers, db }
}

pub fn load(count: usize, shards: i64) -> Feed {
    let mut feed = empty(count, shards);
    let now = feed.db.text("SELECT floor(extract(epoch FROM now()))");
    let plain_tables = [PLAIN_TABLES, INDEXES_FOR_LOADING].join(";");
    let plain_tables = plain_tables.replace("{now}", &now).replace("{shards}", &shards.to_string());
    std::thread::scope(|scope| {
        for server in &feed.servers {
            scope.spawn(|| {
                let mut db = server.connect();
                db.run("SET synchronous_commit = off");
                db.run(&plain_tables);
                on_own_shards(&mut db, ONE_SHARD);
                db.run("DROP INDEX by_author, by_follower, by_followee");
                if count == 1 {
                    db.run(PLAIN_INDEXES);
                }
                db.run("VACUUM ANALYZE");
                db.run("CHECKPOINT");
            });
        }
    });
    feed
}

pub fn on_own_shards(db: &mut Connection, template: &str) {
    let template = template.replace("{shards}", &db.text("SELECT shard_count FROM shardid.config"));
    for row in
        db.rows("SELECT shard::text, schema_name FROM shardid.status WHERE schema_name IS NOT NULL")
    {
        db.run(&template.replace("{shard}", row.get(0)).replace("{schema}", row.get(1)));
    }
}
