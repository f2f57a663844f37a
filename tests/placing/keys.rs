use shardid_harness::TestDatabase;

const UUID: &str = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";

/// The definition, worked out by PostgreSQL's own SHA-256.
fn defined(bytes: &str) -> String {
    format!("('x' || left(encode(sha256({bytes}), 'hex'), 16))::bit(64)::bigint")
}

#[test]
fn a_text_has_one_key_in_every_encoding() {
    let database = TestDatabase::create();
    for (encoding, word) in
        [("UTF8", "café 写真"), ("LATIN1", "café"), ("EUC_JP", "写真"), ("SQL_ASCII", "café")]
    {
        let mut db = database.sibling(encoding, &format!("ENCODING '{encoding}'")).connect();
        db.run("CREATE EXTENSION shardid; CREATE TABLE t (word text)");
        // The last is stored compressed.
        for text in [String::new(), format!(" {word} "), word.repeat(5000)] {
            db.run(&format!("TRUNCATE t; INSERT INTO t VALUES ('{text}')"));
            let expected = format!("SELECT {}", defined(&format!("convert_to('{text}', 'UTF8')")));
            let expected: i64 = database.connect().value(&expected);
            assert_eq!(db.value::<i64>("SELECT shardid.key_of(word) FROM t"), expected);
        }
    }
}

#[test]
fn a_uuid_is_hashed_as_its_bytes_and_whatever_has_no_type_as_text() {
    let database = TestDatabase::create();
    let mut db = database.connect();
    let of_uuid: i64 = db.value(&format!("SELECT {}", defined(&format!("uuid_send('{UUID}')"))));
    let of_text: i64 = db.value(&format!("SELECT {}", defined(&format!("'{UUID}'"))));
    for (argument, expected) in [
        (format!("'{UUID}'::uuid"), of_uuid),
        (format!("'{}'::uuid", UUID.to_uppercase()), of_uuid),
        (format!("'{UUID}'"), of_text),
        (format!("'{UUID}'::varchar"), of_text),
        (format!("'{UUID}'::char(50)"), of_text),
    ] {
        assert_eq!(db.value::<i64>(&format!("SELECT shardid.key_of({argument})")), expected);
    }
    let bound = db.client.query_one("SELECT shardid.key_of($1)", &[&UUID]).unwrap();
    assert_eq!(bound.get::<_, i64>(0), of_text);
    assert_eq!(db.text("SELECT shardid.key_of(NULL) IS NULL"), "t");
    db.fails("SELECT shardid.key_of(5)", "42883");
    db.run(
        "CREATE TABLE t (a text, b uuid); CREATE INDEX ON t (shardid.key_of(a), shardid.key_of(b))",
    );
}
