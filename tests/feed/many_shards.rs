//! No call's locks grow with the number of shards. The benchmark does the same with 2,000.

use crate::fixture::{Feed, pair};

const SHARDS: i64 = 120;

#[test]
fn reading_and_delivering_lock_few_shards_at_once() {
    let (cluster, mut db) = pair(SHARDS);
    for (server, most) in [("local", 50), ("a", 20)] {
        cluster.server(server).connect().run(&format!(
            "CREATE FUNCTION public.check_locks() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                 ASSERT (SELECT count(*) <= {most} FROM pg_locks WHERE pid = pg_backend_pid()
                         AND (SELECT relname FROM pg_class WHERE oid = relation) = 'feed_inboxes');
                 RETURN NULL;
             END $$"
        ));
    }
    let users = format!("generate_series(1, {SHARDS}) AS n");
    db.run(&format!("SELECT feed.follow(0, n), feed.follow(n, 0), feed.timeline(n) FROM {users}"));
    let posts: Vec<i64> =
        db.column(&format!("SELECT feed.publish(n, '') FROM {users} ORDER BY 1 DESC"));

    db.run("BEGIN");
    assert_eq!(db.column::<i64>("SELECT post_id FROM feed.timeline(0, NULL, 200)"), posts);
    db.run(&format!(
        "SELECT feed.ranked(0), feed.timeline(n) FROM {users} WHERE n % 60 = 0; TABLE feed.backlog"
    ));
    let locks: i64 = db.value("SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid()");
    assert!(locks < 64, "{locks} locks");
    db.run("COMMIT");
    assert_eq!(db.text("SELECT cardinality(dblink_get_connections())"), "1");

    db.fan_out();
    db.run(
        "CALL shardid.migrate('check', 'CREATE TRIGGER check_locks AFTER UPDATE ON feed_inboxes
                                        EXECUTE FUNCTION public.check_locks()')",
    );
    let post = db.publish(0);
    db.fan_out();
    let reached = format!("SELECT count(*) FROM {users}, feed.timeline(n) WHERE post_id = {post}");
    assert_eq!((db.value::<i64>(&reached), db.backlog()), (SHARDS, 0));
}
