//! A router's column behaves as the shard's does, or a warning says how it differs.

use std::io::Write;

use shardid_harness::{Cluster, TestDatabase};

use crate::routers::{scanned, warnings};
use crate::{FINDINGS, PHOTOS, has_icu, migrate, routed};

#[test]
fn collations_are_the_shards() {
    let cluster = Cluster::start(1);
    let mut db = cluster.connect();
    if !has_icu(&mut db) {
        return eprintln!("skipped: this PostgreSQL was built without ICU");
    }
    db.run("CALL shardid.create_shards(2, '{a,local}')");
    db.run(&migrate(
        "words",
        r#"CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
           CREATE DOMAIN word AS text COLLATE caseless;
           CREATE DOMAIN short_word AS word CHECK (length(VALUE) < 9);
           CREATE DOMAIN sorted AS text COLLATE "und-x-icu";
           CREATE TABLE words (k int, own text COLLATE caseless, nested short_word, sorted sorted)"#,
    ));
    assert!(
        warnings(&cluster, &mut db, "CALL shardid.create_router('words', 'k', 'key')").is_empty()
    );
    db.run(
        "INSERT INTO sharded.words SELECT k, w, w, w FROM generate_series(0, 1) k,
             unnest(CASE k WHEN 0 THEN '{a,B,c,D}' ELSE '{A,b,C,d}'::text[] END) w",
    );
    let words = "SELECT count(DISTINCT own), count(DISTINCT nested), string_agg(sorted, '' ORDER BY sorted) FROM sharded.words";
    assert_eq!(db.text(words), "4|4|aAbBcCdD");
    db.fails("CALL shardid.create_router('words', 'own', 'key', 'w')", "42804")
        .mentions("collation");

    assert!(
        warnings(&cluster, &mut db, &migrate("more", "ALTER TABLE words ADD w word")).is_empty()
    );
    assert_eq!(db.text("INSERT INTO sharded.words (k, w) VALUES (0, 'A') RETURNING w = 'a'"), "t");
}

#[test]
fn defaults_and_the_order_of_columns_are_the_shards() {
    let cluster = Cluster::start(1);
    let mut db = cluster.connect();
    db.run("CALL shardid.create_shards(2, '{a,local}')");
    db.run(&migrate(
        "tasks",
        "CREATE TABLE words (k int, own text, first text, second text);
         CREATE TYPE urgency AS ENUM ('low', 'high');
         CREATE DOMAIN price AS numeric(5, 2) DEFAULT 1.5;
         CREATE DOMAIN moment AS timestamptz;
         CREATE FUNCTION answer() RETURNS int IMMUTABLE RETURN 42;
         CREATE TABLE tasks (
             k int, tags urgency[] DEFAULT ARRAY['high'::urgency], state text DEFAULT 'awaiting_next_idea',
             place text DEFAULT 'nextval shard_0000.x', price price, answer int DEFAULT answer(),
             number int GENERATED ALWAYS AS IDENTITY, at moment DEFAULT now())",
    ));
    db.run("CALL shardid.create_router('words', 'k', 'key')");
    assert_eq!(
        warnings(&cluster, &mut db, "CALL shardid.create_router('tasks', 'k', 'key')"),
        [r#"column "tags" of router "tasks" sorts and compares as text"#]
    );
    let insert = "INSERT INTO sharded.tasks (k) VALUES (0), (1) RETURNING tags, state, place, price, answer, number, at = now()";
    let row = "{high}|awaiting_next_idea|nextval shard_0000.x|1.50|42|1|t";
    assert_eq!(db.text(insert), [row; 2].join("\n"));
    db.run("UPDATE sharded.tasks SET state = random()");
    assert_eq!(db.text("SELECT max(number) FROM sharded.tasks"), "1");

    // A migration that leaves the routers as they are does not wait for their users.
    let mut reader = cluster.connect();
    reader.run("BEGIN; LOCK sharded.tasks, sharded.words IN ACCESS SHARE MODE");
    db.run("SET statement_timeout = '20s'");
    assert!(warnings(&cluster, &mut db, &migrate("other", "CREATE TABLE other ()")).is_empty());
    drop(reader);

    let script =
        "ALTER TABLE tasks ADD serial serial, ADD level urgency; ALTER DOMAIN price SET DEFAULT 2";
    assert_eq!(
        warnings(&cluster, &mut db, &migrate("more", script)),
        [
            r#"column "level" of router "tasks" sorts and compares as text"#,
            r#"column "serial" of router "tasks" has no default"#
        ]
    );
    db.fails(insert, "22004").mentions("serial");
    assert_eq!(
        db.text("INSERT INTO sharded.tasks (k, serial) VALUES (0, 9) RETURNING price"),
        "2.00"
    );

    // An insert that names no columns fills them in the shard's order.
    let script = "ALTER TABLE words ADD own2 text; ALTER TABLE words DROP own; ALTER TABLE words RENAME own2 TO own;
                  ALTER TABLE tasks DROP place";
    db.run(&migrate("last", script));
    db.run("INSERT INTO sharded.words VALUES (5, 'first', 'second', 'own')");
    assert_eq!(db.text("SELECT own FROM shard_0001.words WHERE k = 5"), "own");
    let script = "ALTER TABLE words RENAME TO old; CREATE TABLE words AS SELECT own, k FROM old; DROP TABLE old";
    let warned = warnings(&cluster, &mut db, &migrate("before the key", script));
    assert_eq!(warned, [r#"router "words" has its columns in another order than the shards"#]);
    assert_eq!(db.text(FINDINGS), "");
}

#[test]
fn an_omitted_id_is_minted_on_the_rows_shard() {
    let cluster = Cluster::start(1);
    let mut db = routed(&cluster, 3, "local,a");
    db.run("CREATE TABLE other (id serial)");
    let inserts = |table: &str, id: &str| {
        for key in 0..3 {
            // On a new connection, it is the statement that loads the library.
            let mut db = cluster.connect();
            db.run("INSERT INTO other DEFAULT VALUES");
            let insert = format!("INSERT INTO {table} (user_id) VALUES ({key}) RETURNING {id}");
            let minted: i64 = db.value(&insert);
            let expected = format!("{minted}|{minted}|{key}");
            assert_eq!(db.text("SELECT lastval(), last_id(), id_shard(last_id())"), expected);
        }
        let mut db = cluster.connect();
        let mut copy = db.client.copy_in(&format!("COPY {table} (user_id) FROM STDIN")).unwrap();
        copy.write_all(b"3\n4\n5\n").unwrap();
        assert_eq!(copy.finish().unwrap(), 3);
        assert_eq!(db.text(&format!("SELECT user_id FROM {table} WHERE {id} = lastval()")), "5");
        let given: i64 = db.value("SELECT next_id_for(7)");
        let insert = format!(
            "INSERT INTO {table} ({id}, user_id) VALUES (DEFAULT, 6), ({given}, 7) RETURNING {id} = {given}"
        );
        assert_eq!(db.text(&insert), "f\nt");
        db.fails(&format!("INSERT INTO {table} ({id}, user_id) VALUES (NULL, 1)"), "23502");
        let placed = format!("SELECT bool_and(id_shard({id}) = user_id % 3) FROM {table}");
        assert_eq!(db.text(&placed), "t");
    };
    inserts("sharded.by_user", "id");
    db.run("CALL shardid.move_shard(0, 'a')");
    db.run(&migrate(
        "anew",
        "CREATE TABLE copy (LIKE photos INCLUDING ALL); INSERT INTO copy TABLE photos;
         DROP TABLE photos; ALTER TABLE copy RENAME TO photos",
    ));
    db.run(&migrate("rename", r#"ALTER TABLE photos RENAME id TO "Its ID""#));
    inserts("sharded.by_user", r#""Its ID""#);
    db.run(&migrate("ticket", "ALTER TABLE photos ADD ticket bigint DEFAULT next_id()"));
    let tickets = "INSERT INTO sharded.by_user (user_id, ticket) VALUES (2, DEFAULT), (2, NULL) RETURNING id_shard(ticket)";
    assert_eq!(db.text(tickets), "2\n");
    let update = "UPDATE sharded.by_user SET ticket = DEFAULT";
    cluster.connect().fails(update, "22004");
    db.fails(&format!("WITH changed AS ({update}) SELECT"), "22004");

    db.run(&migrate("plain", r#"ALTER TABLE photos DROP ticket, ALTER "Its ID" DROP DEFAULT"#));
    db.fails("INSERT INTO sharded.by_user (user_id) VALUES (1)", "23502");
    assert_eq!(db.text("SELECT count(*) FROM pg_trigger WHERE tgname = 'mint_omitted_ids'"), "0");

    db.run("CREATE TRIGGER stray BEFORE INSERT ON other EXECUTE FUNCTION shardid.mint_omitted_ids('id')");
    db.fails("INSERT INTO other DEFAULT VALUES", "55000");
}

#[test]
fn a_bulk_insert_mints_and_sends_a_batch_at_a_time() {
    let cluster = Cluster::start(1);
    let mut db = routed(&cluster, 2, "local,a");
    db.run(&migrate(
        "columns",
        "ALTER TABLE photos DROP caption, ADD ticket bigint DEFAULT next_id(), ADD sent bigint;
         CREATE SEQUENCE statements;
         CREATE FUNCTION count_statement() RETURNS trigger LANGUAGE plpgsql
             AS $f$ BEGIN PERFORM nextval(TG_TABLE_SCHEMA || '.statements'); RETURN NULL; END $f$;
         CREATE TRIGGER counted AFTER INSERT ON photos EXECUTE FUNCTION count_statement()",
    ));
    let statements = || {
        let count = |server: &str, shard| {
            let taken = format!("SELECT nextval('shard_000{shard}.statements') - 1");
            let mut server = cluster.server(server).connect();
            let count: i64 = server.value(&taken);
            server.run(&format!("SELECT setval('shard_000{shard}.statements', 1, false)"));
            count
        };
        [count("local", 0), count("a", 1)]
    };
    let load = |columns: &str, values: &str| {
        format!(
            "INSERT INTO sharded.by_user (user_id, {columns}) SELECT n, {values} FROM generate_series(1, 500) n"
        )
    };

    let mut fresh = cluster.connect();
    fresh.run(&load("sent", "n"));
    assert_eq!(statements(), [3, 3]);
    let placed = "
        SELECT count(DISTINCT id), count(DISTINCT ticket), bool_and(ARRAY[id_shard(id), id_shard(ticket)]::bigint[] <@ ARRAY[user_id % 2]),
               bool_and(id > earlier) FROM (SELECT *, lag(ticket) OVER (PARTITION BY user_id % 2 ORDER BY sent) AS earlier FROM sharded.by_user) AS rows";
    assert_eq!(db.text(placed), "500|500|t|t");
    assert_eq!(fresh.text("SELECT count(*) FROM sharded.by_user WHERE ticket = lastval()"), "1");

    db.run("TRUNCATE sharded.by_user");
    db.run(&load("ticket", "nullif(n, 7)"));
    assert_eq!(statements(), [3, 3]);
    assert_eq!(db.text("SELECT count(*), count(*) FILTER (WHERE ticket = user_id), count(ticket) FROM sharded.by_user"), "500|499|499");

    // These need each row's ID at once.
    db.run("TRUNCATE sharded.by_user; INSERT INTO sharded.by_user (user_id) VALUES (1), (2), (3)");
    assert_eq!(db.text("SELECT user_id FROM sharded.by_user WHERE ticket = lastval()"), "3");
    assert_eq!(statements(), [1, 2]);
    let returned =
        format!("WITH new AS ({} RETURNING id) SELECT min(id) > 0 FROM new", load("sent", "n"));
    assert_eq!(db.text(&returned), "t");
    db.run(
        "CREATE FUNCTION note_id() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.sent = NEW.id; RETURN NEW; END $$;
         CREATE TRIGGER note_id BEFORE INSERT ON sharded.by_user FOR EACH ROW EXECUTE FUNCTION note_id()",
    );
    db.run(&load("sent", "NULL"));
    assert_eq!(db.text("SELECT count(*) FROM sharded.by_user WHERE sent = id AND id > 0"), "500");
}

#[test]
fn text_and_uuid_keys_are_placed_by_key_of() {
    let cluster = Cluster::start(1);
    let mut db = cluster.connect();
    db.run("CALL shardid.create_shards(7, '{local,a}')");
    for (table, key_type) in [("texts", "text"), ("names", "varchar(40)"), ("uuids", "uuid")] {
        let columns = format!("id bigint PRIMARY KEY DEFAULT next_id(), k {key_type}");
        db.run(&migrate(table, &format!("CREATE TABLE {table} ({columns})")));
        db.run(&format!("CALL shardid.create_router('{table}', 'k', 'key')"));
        let spelling = if key_type == "uuid" { "md5(n::text)" } else { "'Zoë ' || n" };
        db.run(&format!(
            "INSERT INTO sharded.{table} (k) SELECT ({spelling})::{key_type} FROM generate_series(1, 30) n"
        ));
        let rows = db.text(&format!(
            "SELECT k, id, shardid.shard_for(shardid.key_of(k)) FROM sharded.{table}
             WHERE id_shard(id) = shardid.shard_for(shardid.key_of(k))"
        ));
        assert_eq!(rows.lines().count(), 30);
        for row in rows.lines() {
            let [key, id, shard] = row.split('|').collect::<Vec<_>>()[..] else { panic!("{row}") };
            let query = format!("SELECT id FROM sharded.{table} WHERE k = '{key}'");
            assert_eq!(scanned(&mut db, &query), [format!("{table}_000{shard}")]);
            assert_eq!(db.text(&query), id);
        }
        db.fails(&format!("UPDATE sharded.{table} SET k = md5('x')::{key_type}"), "23514");
    }
    db.run("CALL shardid.move_shard(0, 'a')");
    assert_eq!(db.text("SELECT count(*) FROM sharded.uuids"), "30");
    db.run(&migrate("padded", "CREATE TABLE padded (k char(3))"));
    db.fails("CALL shardid.create_router('padded', 'k', 'key')", "42804");
    assert_eq!(db.text(FINDINGS), "");
}

#[test]
fn a_router_of_the_first_release_mints_once_it_is_updated() {
    let database = TestDatabase::create_bare();
    let mut db = database.connect();
    db.run("CREATE EXTENSION shardid VERSION '0.1.0-frozen'");
    db.run("CALL shardid.create_shards(2)");
    db.run(&migrate("photos", PHOTOS));
    let create = "CALL shardid.create_router('photos', 'user_id', 'key')";
    db.run(create);
    db.run(&migrate("caption", "ALTER TABLE photos DROP caption"));
    db.run("INSERT INTO sharded.photos VALUES (next_id_for(1), 1)");
    let insert = "INSERT INTO sharded.photos (user_id) VALUES (1) RETURNING id_shard(id)";
    db.fails(insert, "22004");
    db.run("ALTER EXTENSION shardid UPDATE");
    db.run(create);
    assert_eq!(db.text(insert), "1");
}
