use crate::fixture::{Feed, everywhere, feed, feed_on_own_server, set_up};

const WORKERS: &str =
    "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'shardid_feed worker'";
const DRAINED: &str = "SELECT sum(events) = 0 FROM feed.backlog";

#[test]
fn workers_start_deliver_and_stop() {
    let (_server, mut db) = feed_on_own_server(&["max_worker_processes = 3"]);
    db.subscribe(1, 2);
    db.run("SELECT feed.start_worker(), feed.start_worker()");
    db.fails("SELECT feed.start_worker()", "53400").mentions("max_worker_processes");
    let posts = db.publish_many(2, 30);
    db.wait_until(DRAINED);
    assert_eq!(db.inbox(1), posts);
    assert_eq!(db.text("SELECT feed.stop_worker(), feed.stop_worker()"), "2|0");
    assert_eq!(db.text(WORKERS), "0");

    db.run("SELECT feed.start_worker(); DROP EXTENSION shardid_feed");
    db.wait_until(&format!("SELECT ({WORKERS}) = 0"));
}

#[test]
fn a_procedure_of_the_users_own_can_fan_out() {
    let (_database, mut db) = feed(&[]);
    db.subscribe(1, 2);
    db.run(
        "DO $$ BEGIN
             FOR n IN 1..3 LOOP PERFORM feed.publish(2, n::text); CALL feed.fan_out(); END LOOP;
         END $$",
    );
    assert_eq!(db.text("SELECT body FROM feed.timeline(1)"), "3\n2\n1");
}

#[test]
fn a_worker_killed_between_batches_loses_and_doubles_nothing() {
    let (server, mut db) = feed_on_own_server(&["shardid_feed.batch_size = 5"]);
    db.run("SELECT feed.follow(n, 0), feed.timeline(n) FROM generate_series(1, 20) AS n");
    db.fan_out();
    let post = db.publish(0);
    let delivered = format!(
        "SELECT count(*) FROM {} WHERE recent || older = '{{{post}}}'",
        everywhere("feed_inboxes")
    );

    let mut holder = server.connect();
    holder.run("BEGIN; SELECT FROM shard_0003.feed_inboxes WHERE user_id = 15 FOR UPDATE");
    let pid: i32 = db.value("SELECT feed.start_worker()");
    db.wait_until(&format!(
        "SELECT wait_event_type = 'Lock' FROM pg_stat_activity WHERE pid = {pid}"
    ));
    server.kill_backend(pid);

    let mut db = server.connect();
    assert_eq!((db.text(&delivered), db.backlog()), ("10".into(), 1));
    db.fan_out();
    assert_eq!((db.text(&delivered), db.backlog()), ("20".into(), 0));
}

#[test]
fn a_preloaded_library_starts_a_worker_wherever_there_is_a_feed() {
    let (mut server, mut db) = feed_on_own_server(&["shared_preload_libraries = 'shardid_feed'"]);
    db.run("CREATE DATABASE empty");
    db.run("CREATE DATABASE app");
    let mut app = server.connect_as("postgres", "app");
    app.run("CREATE EXTENSION shardid");
    app.run("CALL shardid.create_shards(4)");
    set_up(&mut app);
    app.subscribe(1, 2);
    let post = app.publish(2);

    server.stop();
    server.resume();
    let both = format!("SELECT ({WORKERS}) = 2");
    let mut app = server.connect_as("postgres", "app");
    app.wait_until(&both);
    app.wait_until(DRAINED);
    assert_eq!(app.inbox(1), [post]);

    server.kill_backend(app.pid());
    let mut db = server.connect();
    db.wait_until(&both);

    // It sleeps once every scout has been.
    let launcher = "FROM pg_stat_activity WHERE backend_type = 'shardid_feed launcher' AND wait_event = 'Extension'";
    db.wait_until(&format!("SELECT true {launcher}"));
    let old = db.text(&format!("SELECT pid {launcher}"));
    db.run(&format!("SELECT pg_terminate_backend({old})"));
    db.wait_until(&format!("SELECT pid <> {old} {launcher}"));
    assert_eq!(db.text(WORKERS), "2");
}
