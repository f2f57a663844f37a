//! A move copies a shard as it is, however it came to be so.

use shardid_harness::Cluster;

use crate::{assert_no_trace_of_a_move, dump, migrate, move_until};

const BY_HAND: &str = "
    SET LOCAL search_path = shard_0001;
    INSERT INTO books (title, printed, topics, details) VALUES ('Emma', 1815, '{novel}', '{\"a\":  1}'), ('', NULL, NULL, NULL);
    INSERT INTO branches (manager) VALUES (1); INSERT INTO staff (branch) VALUES (1); SET CONSTRAINTS ALL IMMEDIATE;
    INSERT INTO volunteers (branch, hours, since) VALUES (1, 4, '2020-02-29');
    INSERT INTO loans SELECT id, current_date - age, 1 FROM books, generate_series(0, 1) AS age;
    INSERT INTO rooms VALUES (1, '[9,10)'); INSERT INTO visits VALUES (now(), 'front', 1, '{cloth}');
    ALTER TABLE books ADD CONSTRAINT titled CHECK (title <> '') NOT VALID;
    ALTER TABLE rooms ADD CONSTRAINT staffed FOREIGN KEY (room) REFERENCES volunteers NOT VALID;
    CREATE INDEX by_hand ON books (printed); COMMENT ON INDEX by_hand IS 'Added by hand';
    ALTER TYPE binding ADD VALUE 'leather' BEFORE 'cloth'";

const MEANWHILE: &str = "
    SET LOCAL search_path = shard_0001;
    UPDATE books SET printed = printed + 1 WHERE title <> ''; UPDATE loans SET fine = fine + 1, day = day - 7;
    UPDATE rooms SET during = int4range(lower(during) + 1, upper(during) + 1); UPDATE visits SET fee = fee + 1;
    UPDATE staff SET since = since + 1";

#[test]
fn whatever_a_dump_keeps_arrives() {
    let cluster = Cluster::start(1);
    let (mut db, mut a) = (cluster.connect(), cluster.server("a").connect());
    db.run("CALL shardid.create_shards(2)");
    db.run(&migrate("library", include_str!("library.sql")));
    db.run(BY_HAND);
    db.run("REFRESH MATERIALIZED VIEW shard_0001.catalogue");
    a.run(
        "CREATE ROLE snoop; ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO snoop;
         ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC",
    );
    const DEFAULTS: &str = "SELECT defaclacl::text FROM pg_default_acl ORDER BY 1";
    let defaults = a.text(DEFAULTS);

    db.run(&move_until(1, "a", "building", false));
    assert_eq!(
        a.text("SELECT to_regclass('shard_0001.by_hand')"),
        "",
        "indexes come after the rows"
    );
    db.run(MEANWHILE);
    db.run(&move_until(1, "a", "switching", false));
    db.run(MEANWHILE);
    db.run("CALL shardid.abort_move(1)");
    // A dump puts a child's inherited columns first, and so does a move.
    db.run("ALTER TABLE shard_0001.staff DROP since");
    let before = dump(&cluster.coordinator, 1);
    db.run("CALL shardid.move_shard(1, 'a')");

    assert_eq!(dump(&cluster.data[0], 1), before);
    assert_eq!(
        a.text("SELECT conname FROM pg_constraint WHERE NOT convalidated ORDER BY 1"),
        "staffed\ntitled"
    );
    assert_eq!(a.text("SELECT titles FROM shard_0001.catalogue"), ", Emma");
    assert_eq!(a.text(DEFAULTS), defaults);
    assert_eq!(db.text("SELECT DISTINCT migration FROM shardid.versions"), "library");
    assert_no_trace_of_a_move(&cluster);
}
