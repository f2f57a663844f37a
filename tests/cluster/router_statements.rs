//! What routers do not do, as their page of the manual lists it, and the ways that work.

use std::thread;

use shardid_harness::Cluster;

use crate::routers::warnings;
use crate::{migrate, routed};

#[test]
fn a_statement_that_postgres_fdw_gets_wrong_is_warned_of() {
    let cluster = Cluster::start(1);
    let mut db = routed(&cluster, 2, "a");
    db.run("INSERT INTO sharded.by_user (user_id) VALUES (0), (1)");
    db.run(&migrate("likes", "CREATE TABLE likes (user_id bigint)"));
    db.run("CALL shardid.create_router('likes', 'user_id', 'key')");
    // Each on a new connection, which has yet to load the library.
    let warned = |sql: &str| {
        warnings(&cluster, &mut cluster.connect(), &format!("BEGIN; {sql}; ROLLBACK")).concat()
    };
    for sql in [
        "SELECT FROM sharded.photos FOR UPDATE SKIP LOCKED",
        "SELECT FROM sharded.by_user WHERE user_id = 1 FOR SHARE NOWAIT",
        "DELETE FROM sharded.likes WHERE user_id = (SELECT user_id FROM sharded.photos LIMIT 1 FOR UPDATE SKIP LOCKED)",
    ] {
        assert!(warned(sql).contains("ignores SKIP LOCKED and NOWAIT"), "{sql}");
    }
    for sql in [
        "INSERT INTO sharded.by_user (user_id) SELECT user_id + 1 FROM sharded.by_user",
        "INSERT INTO sharded.by_user (user_id) SELECT user_id + 1 FROM sharded.photos",
        "UPDATE sharded.photos p SET caption = (SELECT max(caption) FROM sharded.photos WHERE id <> p.id)",
    ] {
        assert!(warned(sql).contains("may read rows that it has written"), "{sql}");
    }
    for sql in [
        "SELECT FROM sharded.photos FOR UPDATE",
        "UPDATE sharded.photos SET caption = random()",
        "INSERT INTO sharded.likes SELECT user_id FROM sharded.photos",
        "INSERT INTO sharded.by_user (user_id) SELECT user_id + 1 FROM sharded.by_user WHERE user_id = 0",
        "CREATE TEMP TABLE rows AS TABLE sharded.photos; INSERT INTO sharded.by_user (user_id) SELECT user_id FROM rows",
        "CREATE TABLE jobs AS SELECT 0 AS user_id; SELECT FROM jobs JOIN sharded.photos USING (user_id) FOR UPDATE OF jobs NOWAIT",
    ] {
        assert_eq!(warned(sql), "", "{sql}");
    }
}

#[test]
fn the_limits_are_as_the_manual_states_them() {
    let cluster = Cluster::start(2);
    let mut db = routed(&cluster, 2, "a,b");
    db.run("INSERT INTO sharded.by_user (user_id, caption) VALUES (0, '5'), (1, '5')");
    let add = |amount: i32, user: i32| {
        format!(
            "UPDATE sharded.by_user SET caption = caption::int + {amount} WHERE user_id = {user};"
        )
    };

    let mut holder = cluster.connect();
    holder.run(&format!("BEGIN; {}", add(1, 0)));
    db.fails(&format!("SET lock_timeout = 1; SET statement_timeout = 300; {}", add(1, 0)), "57014");
    let mut a = cluster.server("a").connect();
    a.run("ALTER ROLE postgres SET lock_timeout = 1");
    cluster.connect().fails(&add(1, 0), "55P03");
    a.run("ALTER ROLE postgres RESET lock_timeout");
    let (mut second, update) = (cluster.connect(), add(1, 0));
    let waiting = thread::spawn(move || {
        second.fails(&update, "40001");
        second.run(&update);
    });
    cluster.server("a").wait_until_blocked(1);
    holder.run("COMMIT");
    waiting.join().unwrap();

    db.run("BEGIN");
    assert_eq!(db.text("SELECT caption FROM sharded.by_user WHERE user_id = 0"), "7");
    holder.run(&(add(-2, 0) + &add(2, 1)));
    let total = "SELECT sum(caption::int) FROM sharded.by_user";
    assert_eq!(db.text(total), "14");
    db.run("COMMIT");
    assert_eq!(db.text(total), "12");

    db.run(&migrate(
        "stamp",
        "CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             NEW.caption := concat(current_setting('app.tenant', true), '/', current_setting('timezone')); RETURN NEW;
         END $$;
         CREATE TRIGGER stamp BEFORE INSERT ON photos FOR EACH ROW EXECUTE FUNCTION stamp()",
    ));
    let insert = "SET app.tenant = 'mine'; SET timezone = 'Asia/Tokyo';
                  INSERT INTO sharded.by_user (user_id) VALUES (0) RETURNING caption";
    assert!(["/UTC", "/GMT"].contains(&db.text(insert).as_str()));
    a.run("ALTER ROLE postgres SET app.tenant = 'the role''s'");
    assert!(cluster.connect().text(insert).starts_with("the role's/"));
}
