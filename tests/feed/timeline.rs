//! Publishing, following and paging, with their errors.

use shardid_harness::TestDatabase;

use crate::fixture::{Feed, feed, set_up};

#[test]
fn pages_go_by_id() {
    let (_database, mut db) = feed(&[]);
    db.subscribe(1, 2);
    let posts = db.publish_many(2, 250);
    assert_eq!(db.text(&format!("SELECT id_shard({})", posts[0])), "2");
    assert_eq!(db.text("SELECT server, events, age > '0' FROM feed.backlog"), "local|250|t");
    assert_eq!(db.timeline(1), [0; 0]);
    db.fan_out();
    assert_eq!(db.text("SELECT events, age FROM feed.backlog"), "0|00:00:00");

    let mut page = |arguments: &str| {
        db.column::<i64>(&format!("SELECT post_id FROM feed.timeline({arguments})"))
    };
    assert_eq!(page("1"), posts[..20]);
    assert_eq!(page("1::smallint, NULL, 200"), posts[..200]);
    assert_eq!(page("1, -5"), [0; 0]);
    assert_eq!(page("2"), [0; 0]);
    db.publish(2);
    db.fan_out();
    assert_eq!(
        db.column::<i64>(&format!("SELECT post_id FROM feed.timeline(1, {})", posts[19])),
        posts[20..40]
    );
}

#[test]
fn a_page_is_full_however_many_posts_were_removed() {
    let (_database, mut db) = feed(&[]);
    db.subscribe(1, 2);
    let posts = db.publish_many(2, 120);
    db.fan_out();
    db.run(&format!("SELECT feed.remove(id) FROM unnest(ARRAY{:?}) AS id", &posts[1..100]));
    let page: Vec<i64> = db.column("SELECT post_id FROM feed.timeline(1, NULL, 5)");
    assert_eq!(page, [&posts[..1], &posts[100..104]].concat());
}

#[test]
fn following_shows_at_once_and_repeats_harmlessly() {
    let (_database, mut db) = feed(&[]);
    let post = db.publish(2);
    assert_eq!(db.timeline(1), [0; 0]);
    assert_eq!(db.text("SELECT feed.follow(1, 2), feed.follow(1, 2)"), "t|f");
    assert_eq!(db.timeline(1), [post]);
    assert_eq!(db.text("SELECT feed.unfollow(1, 2), feed.unfollow(1, 2)"), "t|f");
    assert_eq!(db.timeline(1), [0; 0]);
}

#[test]
fn local_work_belongs_to_the_callers_transaction() {
    let (_database, mut db) = feed(&[]);
    db.subscribe(1, 2);
    db.run("BEGIN; SET LOCAL search_path = ''");
    let post = db.publish(2);
    db.fan_out();
    assert_eq!(db.timeline(1), [post]);
    db.run("ROLLBACK");
    assert_eq!((db.backlog(), db.timeline(1), db.inbox(1)), (0, vec![], vec![]));
}

#[test]
fn bad_input_is_refused_clearly() {
    let (_database, mut db) = feed(&[]);
    db.fails("SELECT feed.follow(7, 7)", "22023").mentions("user 7");
    let post: i64 = db.value("SELECT feed.publish(1, repeat('é', 32768))");
    for call in
        ["publish(1, $)", &format!("edit({post}, $)"), &format!("add_comment(1, {post}, $)")]
    {
        db.fails(
            &format!("SELECT feed.{}", call.replace('$', "repeat('é', 32768) || '.'")),
            "22001",
        )
        .mentions("65537");
    }
    db.fails("SELECT feed.publish(1, '', to_jsonb(repeat('x', 70000)))", "22001").mentions("media");
    for size in [0, -1, 201] {
        db.fails(&format!("SELECT feed.timeline(1, NULL, {size})"), "22003").mentions("200");
        db.fails(&format!("SELECT feed.ranked(1, NULL, {size})"), "22003");
    }

    db.run(&format!("SELECT feed.remove({post})"));
    for unknown in [post, 0, -1, 4 << 10] {
        for call in [
            "edit($, '')",
            "remove($)",
            "like_post(1, $)",
            "unlike_post(1, $)",
            "share_post(1, $)",
            "add_comment(1, $, '')",
            "comments($)",
        ] {
            let call = call.replace('$', &unknown.to_string());
            db.fails(&format!("SELECT feed.{call}"), "42704")
                .mentions(&format!("post {unknown} does not exist"));
        }
    }
    for call in [
        "follow(NULL, 1)",
        "follow(1, NULL)",
        "unfollow(NULL, 1)",
        "publish(NULL, '')",
        "publish(1, NULL)",
        "edit(NULL, '')",
        "edit(1, NULL)",
        "remove(NULL)",
        "like_post(NULL, 1)",
        "unlike_post(1, NULL)",
        "share_post(1, NULL)",
        "add_comment(1, 1, NULL)",
        "timeline(NULL)",
        "ranked(NULL)",
        "comments(NULL)",
    ] {
        db.fails(&format!("SELECT feed.{call}"), "22004");
    }
    db.fails("SET shardid_feed.inbox_size = 0", "22023");
}

#[test]
fn setup_says_what_is_missing_and_can_be_repeated() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    db.run("CREATE EXTENSION shardid_feed");
    for call in [
        "SELECT feed.timeline(1)",
        "SELECT feed.publish(1, '')",
        "CALL feed.fan_out()",
        "SELECT feed.start_worker()",
    ] {
        db.fails(call, "55000").mentions("CALL feed.setup()");
    }
    db.fails("CALL feed.setup()", "55000").mentions("create_shards");
    db.run("CALL shardid.create_shards(2)");
    db.fails("CALL feed.setup('uuid')", "22023").mentions("uuid");
    db.fails("CALL feed.setup(NULL)", "22004");
    db.run("CALL feed.setup()");
    db.follow(1, 2);
    let post = db.publish(2);
    db.run("CALL feed.setup('Key')");
    db.fails("CALL feed.setup('id')", "55000").mentions("fixed at 'key'");

    db.run("DROP EXTENSION shardid_feed");
    set_up(&mut db);
    assert_eq!(db.timeline(1), [post]);
    assert_eq!(db.text("SELECT * FROM shardid.doctor()"), "");
}

/// Checks that a body and its media come back as they were given.
pub fn assert_content_survives(db: &mut shardid_harness::Connection, author: i64) {
    let body = r"'); DROP TABLE x; -- \' $1 $2 {shard} é";
    let media = r#"[{"id": 92233720368547758079, "url": "a'b\\c", "ratio": 1.10}]"#;
    db.follow(99, author);
    db.client
        .execute("SELECT feed.publish($1, $2, $3::text::jsonb)", &[&author, &body, &media])
        .unwrap();
    db.fan_out();
    for page in ["timeline", "ranked"] {
        assert_eq!(
            db.text(&format!("SELECT body, media FROM feed.{page}(99, NULL, 1)")),
            format!("{body}|{media}")
        );
    }
}

#[test]
fn content_survives_in_a_database_that_is_not_utf8() {
    let database = TestDatabase::create();
    let mut db = database.sibling("latin", "ENCODING LATIN1").connect();
    db.run("CREATE EXTENSION shardid");
    db.run("CALL shardid.create_shards(2)");
    set_up(&mut db);
    assert_content_survives(&mut db, 1);
}
