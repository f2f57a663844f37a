//! Dumps, rights and the manual.

use rand::SeedableRng;
use rand::rngs::StdRng;
use shardid_harness::{Server, TestDatabase, manual, output_of};

use crate::fixture::{Feed, bare_database, feed};
use crate::model::{self, TIGHT, USERS};

#[test]
fn a_dump_restores_the_whole_feed() {
    let (source, mut db) = feed(TIGHT);
    model::create_model(&mut db);
    model::play(&mut db, &mut StdRng::seed_from_u64(4), &USERS, 300);
    db.run("SELECT feed.like_post(1, id), feed.add_comment(2, id, 'nice'), feed.share_post(3, id) FROM posts");
    db.run("INSERT INTO posts SELECT feed.publish(1, 'queued'), 1, 'queued'");
    let dump = source.home().join("dump");
    output_of(source.client("pg_dump").args(["-Fc", "-f"]).arg(&dump));

    let target = bare_database(TIGHT);
    output_of(
        target.client("pg_restore").args(["--exit-on-error", "-j2", "-d", &target.name]).arg(&dump),
    );
    let mut restored = target.connect();
    assert_eq!(restored.backlog(), db.backlog());
    let [before, after] = [&mut db, &mut restored].map(|db| {
        db.fan_out();
        db.text("SELECT feed.timeline(n, NULL, 200)::text FROM generate_series(0, 5) AS n UNION ALL SELECT feed.comments(id)::text FROM posts")
    });
    assert_eq!(before, after);
    restored.run("CALL feed.setup()");
    model::check_rounds(&mut restored, 5, &USERS, 1);
}

#[test]
fn an_administrator_runs_the_feed_and_an_ordinary_role_cannot_touch_it() {
    let server = Server::start();
    server.connect().run(
        "CREATE ROLE \"Feed Admin\" LOGIN; CREATE ROLE guest LOGIN;
         ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO guest;
         CREATE EXTENSION shardid_feed;
         SELECT shardid.grant_admin('\"Feed Admin\"')",
    );
    let (mut admin, mut guest) =
        (server.connect_as("Feed Admin", "postgres"), server.connect_as("guest", "postgres"));
    admin.run("CALL shardid.create_shards(4)");
    guest.fails("CALL feed.setup()", "42501").mentions("grant_admin");
    guest.fails("INSERT INTO feed.config (user_kind) VALUES ('id')", "42501");
    admin.fails(
        "INSERT INTO feed.config (user_kind, set_up_by) VALUES ('key', 'postgres')",
        "42501",
    );
    admin.run("CALL feed.setup()");
    guest.fails("UPDATE feed.config SET set_up_by = 'postgres'", "42501");
    admin.subscribe(1, 2);
    let post = admin.publish(2);
    admin.run("SELECT feed.start_worker()");
    admin.wait_until(&format!("SELECT post_id = {post} FROM feed.timeline(1)"));

    for call in [
        "timeline(1)",
        "ranked(1)",
        "publish(1, '')",
        "follow(1, 3)",
        &format!("remove({post})"),
        "start_worker()",
        "stop_worker()",
    ] {
        guest.fails(&format!("SELECT feed.{call}"), "42501");
    }
    guest.fails("CALL feed.fan_out()", "42501");
    assert_eq!(admin.text("SELECT feed.stop_worker()"), "1");
}

#[test]
fn the_manual_runs() {
    let database = TestDatabase::create_bare().with_roles();
    let output = manual::run_page(&database, "docs/feed.md");
    assert!(output.contains("Sunrise over the harbour"), "{output}");
    let mut app = database.connect_as("app");
    app.subscribe(7, 8);
    let post = app.publish(8);
    app.fan_out();
    assert_eq!(app.timeline(7), [post]);
}

/// Pages are read from the indexes directly unless SQL has something to add.
#[test]
fn pages_respect_privileges_policies_and_a_changed_table() {
    let (database, mut db) = feed(&[]);
    let database = database.with_roles();
    db.follow(1, 2);
    let posts = db.publish_many(2, 2);
    db.run(&format!("SELECT feed.like_post(1, {}), feed.timeline(1)", posts[0]));
    db.run("CREATE ROLE reader LOGIN; GRANT USAGE ON SCHEMA shard_0001, shard_0002 TO reader;
            GRANT SELECT ON ALL TABLES IN SCHEMA shard_0001 TO reader; GRANT SELECT ON shard_0002.feed_counts TO reader");
    let mut reader = database.connect_as("reader");
    reader.fails("SELECT feed.timeline(1)", "42501").mentions("feed_posts");
    db.run("GRANT SELECT ON shard_0002.feed_posts TO reader");
    assert_eq!(reader.timeline(1), posts);
    db.run(&format!(
        "ALTER TABLE shard_0002.feed_posts ENABLE ROW LEVEL SECURITY;
         CREATE POLICY newest ON shard_0002.feed_posts USING (id = {})",
        posts[0]
    ));
    assert_eq!(
        reader.text("SELECT post_id, likes FROM feed.timeline(1)"),
        format!("{}|1", posts[0])
    );

    db.run("ALTER TABLE shard_0002.feed_posts DISABLE ROW LEVEL SECURITY, DROP media, ADD media jsonb DEFAULT '7';
            ALTER INDEX shard_0001.feed_follows_pkey RENAME TO renamed");
    assert_eq!(db.text("SELECT media, likes FROM feed.timeline(1)"), "7|1\n7|0");
}
