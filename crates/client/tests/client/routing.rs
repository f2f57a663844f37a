//! What a `Cluster` does while all is well.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use shardid_client::tokio_postgres::IsolationLevel;
use shardid_client::{Cluster, ClusterOptions, Error, Id, Key, Settings};
use shardid_harness::{Edition, TestDatabase, in_both_editions, manual, output_of};

use crate::{
    POST, RUNTIME, caption, connect, connect_with, migrate, post, refusal, url, wait, with_photos,
};

fn one_connection() -> ClusterOptions {
    ClusterOptions { pool_size: 1, ..ClusterOptions::default() }
}

in_both_editions!(ids_and_keys_lead_to_their_shards, all_shards_are_read_and_paged);

fn ids_and_keys_lead_to_their_shards(edition: Edition) {
    let database = TestDatabase::with(edition);
    let mut db = database.connect();
    db.run("SELECT shardid.set_epoch('2020-02-02 00:00+00')");
    let cluster = connect_with(&database, one_connection());

    // A database with no shards is shard 0, and shards that come later are found.
    let minted = wait(cluster.any_shard().query_one("SELECT next_id()", &[])).unwrap();
    assert_eq!(minted.get::<_, Id>(0).shard(), 0);
    refusal(wait(cluster.shard_for(Key(1)).query("SELECT", &[])), "the shard count is not fixed");
    with_photos(&database, "6");
    let first = post(&cluster, 0, "first");
    assert_eq!(db.text("SELECT id FROM shard_0000.photos"), first.to_string());

    for name in ["ada", "Grace", "Zürich", "it's"] {
        let row = wait(cluster.shard_for(Key::of_text(name)).query_one(POST, &[&name])).unwrap();
        let id: Id = row.get(0);
        let expected =
            db.client.query_one("SELECT shardid.shard_for(shardid.key_of($1::text))", &[&name]);
        assert_eq!(id.shard(), expected.unwrap().get::<_, i32>(0));
        assert_eq!(caption(&cluster, id).unwrap(), name);
        let created =
            db.text(&format!("SELECT (extract(epoch FROM id_time({id})) * 1000)::bigint"));
        assert_eq!(id.decode(&cluster.layout()).unix_ms.to_string(), created);
    }

    // These look like reads, and are not.
    for sql in [
        "SELECT next_id()",
        "SELECT public.next_id()",
        "WITH new AS (INSERT INTO photos DEFAULT VALUES RETURNING id) TABLE new",
        "SELECT id FROM photos LIMIT 1 FOR UPDATE",
    ] {
        for _ in 0..2 {
            assert_eq!(
                wait(cluster.shard(5).query_one(sql, &[])).unwrap().get::<_, Id>(0).shard(),
                5
            );
        }
    }
    assert_eq!(db.text("SELECT count(*) FROM shard_0005.photos WHERE caption IS NULL"), "2");

    for number in [6, 8192, -1] {
        let outcome = wait(cluster.shard(number).query("SELECT", &[]));
        assert!(matches!(outcome, Err(Error::NoSuchShard(it)) if it == number));
    }
    let misspelt =
        refusal(wait(cluster.shard(1).query("SELECT FROM fotos", &[])), "does not exist");
    assert!(matches!(misspelt, Error::Database(_)), "it was retried: {misspelt}");
    refusal(
        wait(cluster.shard(1).query("SELECT captoin FROM photos", &[])),
        "HINT: Perhaps you meant",
    );
}

fn all_shards_are_read_and_paged(edition: Edition) {
    let database = TestDatabase::with(edition);
    let mut db = with_photos(&database, "7");
    let cluster =
        connect_with(&database, ClusterOptions { shards_at_once: 3, ..Default::default() });
    let mut posted: Vec<Id> = (0..45).map(|n| post(&cluster, n * n % 7, "mine")).collect();
    post(&cluster, 3, "theirs");
    posted.sort_by(|one, other| other.cmp(one));

    let (mut paged, mut before, mut pages) = (Vec::new(), None, 0);
    while pages == 0 || before.is_some() {
        let sql = "SELECT id FROM photos WHERE caption = $1 -- a comment";
        let page = wait(cluster.newest(sql, &[&"mine"], before, 10)).unwrap();
        paged.extend(page.rows.iter().map(|row| row.get::<_, Id>("id")));
        (before, pages) = (page.next, pages + 1);
    }
    assert_eq!((paged, pages), (posted, 5));
    refusal(wait(cluster.query_all("DELETE FROM photos", &[])), "read-only transaction");

    db.run("SELECT pg_advisory_lock(1)");
    let sql =
        "SELECT current_schema::text, pg_backend_pid(), pg_advisory_xact_lock_shared(1)::text";
    let asking = RUNTIME.spawn(async move { cluster.query_all(sql, &[]).await });
    database.wait_until_blocked(3);
    db.run("SELECT pg_advisory_unlock(1)");
    let answers = wait(asking).unwrap().unwrap();
    let schemas = answers.iter().map(|(shard, rows)| (*shard, rows[0].get::<_, String>(0)));
    assert!(schemas.eq((0..7).map(|shard| (shard, format!("shard_000{shard}")))));
    let backends = HashSet::<i32>::from_iter(answers.iter().map(|(_, rows)| rows[0].get(1)));
    assert_eq!(backends.len(), 3);
}

#[test]
fn a_transaction_commits_whole_or_not_at_all() {
    let database = TestDatabase::create();
    let mut db = with_photos(&database, "2");
    let cluster = connect_with(&database, one_connection());
    let shard = cluster.shard(1);

    let gives_up = shard.transaction(|tx| async move {
        tx.query_one(POST, &[&"lost"]).await?;
        Err::<(), _>(Error::abort("not enough credit"))
    });
    refusal(wait(gives_up), "not enough credit");
    let swallows_an_error = shard.transaction(|tx| async move {
        tx.query_one(POST, &[&"lost"]).await?;
        _ = tx.query("SELECT 1 / 0", &[]).await;
        Ok(())
    });
    refusal(wait(swallows_an_error), "current transaction is aborted");
    let kept = &Mutex::new(None);
    let escapes = shard.transaction(|tx| async move {
        tx.query_one(POST, &[&"lost"]).await?;
        *kept.lock().unwrap() = Some(tx);
        Ok(())
    });
    refusal(wait(escapes), "outlived its closure");
    kept.lock().unwrap().take();
    let two_rows = "INSERT INTO photos (caption) VALUES ('lost'), ('lost') RETURNING id";
    assert!(matches!(wait(shard.query_one(two_rows, &[])), Err(Error::RowCount(2))));
    let wrong_the_second_time = shard.transaction(|tx| async move {
        tx.query_one(POST, &[&"lost"]).await?;
        tx.query_one(POST, &[&7]).await
    });
    refusal(wait(wrong_the_second_time), "cannot convert");

    // A dropped future leaves no statement running, and no open transaction for the next caller.
    db.run("SELECT pg_advisory_lock(1)");
    let shared = cluster.clone();
    let abandoned = RUNTIME.spawn(async move {
        let work = shared.shard(1).transaction(|tx| async move {
            tx.query_one(POST, &[&"lost"]).await?;
            tx.execute("SELECT pg_advisory_xact_lock(1)", &[]).await
        });
        work.await
    });
    database.wait_until_blocked(1);
    abandoned.abort();
    database.wait_until_blocked(0);

    let id = post(&cluster, 1, "kept");
    assert_eq!(db.text("SELECT caption FROM shard_0001.photos"), "kept");

    // The first run loses to an update that commits after its snapshot.
    let (runs, other) = (&AtomicU32::new(0), &connect(&database));
    let contended = shard.isolation(IsolationLevel::RepeatableRead).transaction(|tx| async move {
        const APPEND: &str = "UPDATE photos SET caption = caption || $1";
        if runs.fetch_add(1, Relaxed) == 0 {
            other.shard(1).execute(APPEND, &[&", theirs"]).await?;
        }
        tx.execute(APPEND, &[&", ours"]).await
    });
    assert_eq!((wait(contended).unwrap(), runs.load(Relaxed)), (1, 2));
    assert_eq!(caption(&cluster, id).unwrap(), "kept, theirs, ours");
}

#[test]
fn a_connection_that_stays_on_its_shard_is_never_taken_for_anothers() {
    let database = TestDatabase::create();
    with_photos(&database, "3");
    let (cluster, mut random) =
        (connect_with(&database, one_connection()), fastrand::Rng::with_seed(1));
    for _ in 0..300 {
        let number = random.i32(0..3);
        let shard = cluster.shard(number);
        match random.u8(0..6) {
            0 => _ = wait(shard.execute("DELETE FROM photos", &[])).unwrap(),
            1 => _ = refusal(wait(shard.execute("DELETE FROM fotos", &[])), "does not exist"),
            2 => _ = refusal(wait(shard.query("SELECT 1 / 0", &[])), "division by zero"),
            _ => {
                let row = wait(shard.query_one("SELECT current_schema::text", &[])).unwrap();
                assert_eq!(row.get::<_, &str>(0), format!("shard_000{number}"));
            }
        }
    }
}

#[test]
fn prepared_statements_are_bounded_and_follow_migrations() {
    let database = TestDatabase::create();
    let mut db = with_photos(&database, "40");
    let cluster =
        connect_with(&database, ClusterOptions { prepared_statements: 16, ..one_connection() });
    for shard in (0..40).chain(0..40) {
        let id = post(&cluster, shard, &shard.to_string());
        assert_eq!(caption(&cluster, id).unwrap(), shard.to_string());
    }
    let count = "SELECT count(*) FROM pg_prepared_statements";
    wait(cluster.shard(0).query(count, &[])).unwrap();
    assert_eq!(wait(cluster.shard(0).query_one(count, &[])).unwrap().get::<_, i64>(0), 16);

    let (shard, set) = (cluster.shard(1), "UPDATE photos SET caption = $1");
    assert_eq!(wait(shard.query("SELECT * FROM photos", &[])).unwrap()[0].len(), 2);
    migrate(&mut db, "score", "ALTER TABLE photos ADD score integer");
    assert_eq!(wait(shard.query("SELECT * FROM photos", &[])).unwrap()[0].len(), 3);
    wait(shard.execute(set, &[&"1"])).unwrap();
    migrate(
        &mut db,
        "numbers",
        "ALTER TABLE photos ALTER caption TYPE integer USING caption::integer",
    );
    assert_eq!(wait(shard.execute(set, &[&7])).unwrap(), 2);
}

/// PostgreSQL passes over a schema that the role cannot use, and would find `public.photos`.
#[test]
fn a_role_that_lacks_a_shard_gets_an_error_and_no_other_table() {
    let database = TestDatabase::create().with_roles();
    let mut db = with_photos(&database, "2");
    db.run("CREATE ROLE app LOGIN; CREATE TABLE public.photos (id bigint, caption text); GRANT ALL ON photos TO app");
    db.run("GRANT USAGE ON SCHEMA shard_0000 TO app; GRANT ALL ON shard_0000.photos TO app");
    let settings = Settings::from_url(&format!("{}?user=app", url(&database))).unwrap();
    let cluster = wait(Cluster::connect(&settings)).unwrap();
    assert_eq!(caption(&cluster, post(&cluster, 0, "allowed")).unwrap(), "allowed");
    refusal(
        wait(cluster.shard(1).query("TABLE photos", &[])),
        "permission denied for schema shard_0001",
    );
    refusal(
        wait(cluster.shard(1).query(POST, &[&"astray"])),
        "permission denied for schema shard_0001",
    );
    assert_eq!(db.text("TABLE public.photos"), "");
}

#[test]
fn the_plain_edition_spans_servers_by_its_map() {
    let [first, second] = [Edition::Plain; 2].map(TestDatabase::with);
    let point = |from: &TestDatabase, name: &str, to: &TestDatabase, shard: i32| {
        from.connect().run(&format!(
            "INSERT INTO shardid.addresses VALUES ('{name}', '127.0.0.1', {}, '{}');
             INSERT INTO shardid.shard_map (shard, server) VALUES ({shard}, '{name}')",
            to.port, to.name
        ));
        with_photos(from, "2")
    };
    let (mut db, mut other) =
        (point(&first, "second", &second, 1), point(&second, "first", &first, 0));
    let cluster = connect_with(
        &first,
        ClusterOptions { retry_for: Duration::from_millis(50), ..Default::default() },
    );
    assert_eq!(cluster.map(), [(0, "local".into()), (1, "second".into())]);
    let (here, there) = (post(&cluster, 0, "here"), post(&cluster, 1, "there"));
    assert_eq!(db.text("SELECT id FROM shard_0000.photos"), here.to_string());
    assert_eq!(other.text("SELECT id FROM shard_0001.photos"), there.to_string());

    // No gate guards a shard that its server has given up.
    other.run("UPDATE shardid.shard_map SET server = 'first' WHERE shard = 1");
    refusal(wait(cluster.shard(1).execute("DELETE FROM photos", &[])), "does not serve it");
    assert_eq!(other.text("SELECT caption FROM shard_0001.photos"), "there");
}

#[test]
fn the_example_runs_and_the_manual_quotes_it() {
    let database = TestDatabase::create();
    manual::run_script(&database, &manual::blocks("docs/migrations.md", "sql")[0]);
    let example = std::env::current_exe().unwrap().with_file_name("../examples/photos");
    let printed = output_of(database.client(example).arg("Sunrise"));
    assert!(printed.starts_with("Photo ") && printed.ends_with(" Sunrise\n"), "{printed}");

    let code = [include_str!("../../examples/photos.rs"), include_str!("../../src/minter/mod.rs")]
        .concat();
    for line in manual::blocks("docs/rust.md", "rust").concat().lines() {
        assert!(code.contains(line.trim()), "no example that runs has: {line}");
    }
}
