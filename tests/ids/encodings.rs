//! Names outside ASCII, in databases that are not UTF-8.

use shardid_harness::TestDatabase;

#[test]
fn names_keep_their_letters_in_any_encoding() {
    let database = TestDatabase::create().with_roles();
    for (encoding, name, in_messages) in [
        ("UTF8", "café", "café"),
        ("LATIN1", "café", r"caf\u{e9}"),
        ("EUC_JP", "写真", r"\u{5199}\u{771f}"),
    ] {
        let role = format!("{name}_{encoding}").to_lowercase();
        let mut db = database.sibling(encoding, &format!("ENCODING '{encoding}'")).connect();
        db.run(&format!(
            "CREATE EXTENSION shardid; CREATE SCHEMA {name}; SET search_path = {name}, public;
             CREATE SEQUENCE {name}_seq; SELECT shardid.next_id_in('{name}_seq', 'hlc', 1);
             CREATE TABLE {name} ({name} integer GENERATED ALWAYS AS IDENTITY CONSTRAINT {name} CHECK ({name} > 0));
             CREATE TABLE narrow ({name} integer DEFAULT next_id());
             CREATE ROLE {role}; SELECT shardid.grant_admin('{role}')"
        ));
        db.fails(&format!("SELECT shardid.next_id_in('{name}_seq', 'js53', 1)"), "55000")
            .mentions(&format!("{in_messages}_seq"));

        let plan = format!(
            "SELECT rewritten_table, widened_column FROM shardid.adoption_plan('{name}', '{name}')"
        );
        assert_eq!(db.text(&plan), format!(r#""{name}"."{name}"|"{name}""#));
        db.run(&format!("SELECT shardid.adopt('{name}', '{name}')"));
        assert_eq!(
            db.text(&format!("INSERT INTO {name} DEFAULT VALUES RETURNING {name} = last_id()")),
            "t"
        );

        let remedy: String = db.value("SELECT remedy FROM shardid.doctor()");
        db.run(&remedy);
        assert_eq!(db.text("SELECT * FROM shardid.doctor()"), "");

        db.run(&format!(
            "SELECT shardid.create_node_pool('{name}', 1);
             SELECT shardid.renew_lease(token, '2 hours') FROM shardid.lease_node('{name}', '{name}', '1 hour')"
        ));
        assert_eq!(
            db.text("SELECT pool, holder FROM shardid.node_leases"),
            format!("{name}|{name}")
        );
    }
}
