use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use shardid_harness::Connection;

use crate::fixture::{Feed, builder, feed, set_up};

/// Each row's post and cursor.
fn page(db: &mut Connection, after: Option<&str>, size: i64) -> Vec<(i64, String)> {
    let rows = db
        .client
        .query("SELECT post_id, cursor FROM feed.ranked(1, $1, $2)", &[&after, &size])
        .unwrap();
    rows.iter().map(|row| (row.get(0), row.get(1))).collect()
}

#[test]
fn posts_are_ordered_by_the_formula() {
    let server = builder(&[]).fake_clock().start();
    let mut db = server.connect();
    db.run("CALL shardid.create_shards(4)");
    set_up(&mut db);
    db.run("SELECT feed.follow(1, 2), feed.follow(1, 3)");
    let mut at = |time: &str, sql: &str| {
        server.set_clock(&format!("2030-{time}:00:00"));
        db.text(sql)
    };
    let old = at("01-01 00", "SELECT feed.publish(2, 'old')");
    at("01-01 00", &format!("SELECT feed.like_post(1, {old})"));
    at(
        "01-03 00",
        &format!(
            "SELECT feed.share_post(1, {old}), feed.add_comment(1, {old}, ''), feed.like_post(9, {old})"
        ),
    );
    at("02-01 00", "SELECT feed.publish(2, 'friend')");
    let popular = at("02-01 05", "SELECT feed.publish(3, 'popular')");
    at(
        "02-01 05",
        &format!("SELECT feed.like_post(n, {popular}) FROM generate_series(10, 24) AS n"),
    );
    at("02-01 08", "SELECT feed.publish(3, 'new')");

    // The reader's like is over 30 days old, which leaves two interactions with author 2.
    assert_eq!(
        at("02-01 08", "SELECT body, round(score::numeric, 9) FROM feed.ranked(1)"),
        at(
            "02-01 08",
            "SELECT body, round(score, 9) FROM (VALUES ('popular', 16 / 4 ^ 1.5), ('new', 1),
             ('friend', (1 + ln(3.0)) / 9 ^ 1.5), ('old', (1 + 2 + 2 + 3) * (1 + ln(3.0)) / 753 ^ 1.5)) AS v (body, score)"
        )
    );
    assert_eq!(db.text("SELECT abs(feed.score(3, 1, 2, 3, 4) - 15 * (1 + ln(5)) / 8) < 1e-12, feed.score(-5, 0, 0, 0, 0)"), "t|1");
    db.fails("SELECT feed.score(1, 0, 0, 0, -1)", "22003").mentions("-1 interactions");
}

#[test]
fn paging_repeats_and_skips_nothing_while_scores_change() {
    let (database, mut db) =
        feed(&["shardid_feed.inbox_size = 100", "shardid_feed.celebrity_threshold = 1"]);
    db.run("SELECT feed.follow(1, author) FROM generate_series(2, 6) AS author; SELECT feed.follow(9, 2)");
    db.run("SELECT feed.publish(2 + n % 5, 'post') FROM generate_series(1, 130) AS n");
    db.fan_out();
    let recent = db.timeline(1)[..100].to_vec();

    let mut rng = StdRng::seed_from_u64(3);
    let mut shown = page(&mut db, None, 5);
    loop {
        for _ in 0..20 {
            let call = ["like_post", "unlike_post", "share_post"].choose(&mut rng).unwrap();
            db.run(&format!(
                "SELECT feed.{call}({}, {})",
                rng.random_range(1..3),
                recent.choose(&mut rng).unwrap()
            ));
        }
        db.publish_many(3, 10);
        db.fan_out();
        // A cursor is good on any connection, and from any row.
        let mut next = page(&mut database.connect(), Some(&shown.last().unwrap().1), 9);
        if next.is_empty() {
            break;
        }
        next.truncate(rng.random_range(1..=9));
        shown.extend(next);
        assert!(shown.len() <= recent.len());
    }
    let mut shown: Vec<i64> = shown.into_iter().map(|(post, _)| post).collect();
    shown.sort_by(|a, b| b.cmp(a));
    assert_eq!(shown, recent);
}

#[test]
fn a_post_that_leaves_the_timeline_and_returns_is_not_repeated() {
    let (_database, mut db) = feed(&[]);
    db.run("SELECT feed.follow(1, 2), feed.follow(1, 6)");
    let posts = [2, 6, 2, 2].map(|author| db.publish(author));
    db.run(&format!("SELECT feed.share_post(9, {})", posts[1]));
    let first = page(&mut db, None, 1).remove(0);
    db.run("SELECT feed.unfollow(1, 6)");
    let second = page(&mut db, Some(&first.1), 1).remove(0);
    db.follow(1, 6);
    let rest: Vec<i64> =
        page(&mut db, Some(&second.1), 9).into_iter().map(|(post, _)| post).collect();
    assert_eq!((first.0, second.0, rest), (posts[1], posts[3], vec![posts[2], posts[0]]));
}

#[test]
fn a_damaged_cursor_is_refused() {
    let (_database, mut db) = feed(&[]);
    db.follow(1, 2);
    db.publish_many(2, 5);
    let cursor = page(&mut db, None, 2).remove(1).1;
    assert_eq!(page(&mut db, Some(&format!(" {} \n", cursor.to_uppercase())), 9).len(), 3);
    db.fails(&format!("SELECT feed.ranked(2, '{cursor}')"), "22P02").mentions("user 2");
    let cut = (0..cursor.len()).map(|length| cursor[..length].to_owned());
    for damaged in cut.chain(
        ["é", "1-2-3", "---", &"f".repeat(40), &cursor.replacen('-', "-1", 2)].map(String::from),
    ) {
        db.fails(&format!("SELECT feed.ranked(1, '{damaged}')"), "22P02").mentions("malformed");
    }
}
