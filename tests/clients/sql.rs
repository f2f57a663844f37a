use shardid_harness::{TestDatabase, manual};

#[test]
fn the_sql_recipes_page_without_gaps_and_prune_partitions() {
    let database = TestDatabase::create();
    let recipes = manual::blocks("docs/clients.md", "sql").concat();
    let walk = "
        \\set QUIET on
        \\pset tuples_only on
        \\pset format unaligned
        SELECT (array_agg(id ORDER BY id DESC))[20] AS seen FROM photos \\gset
        \\echo pages
        EXECUTE page(NULL);
        EXECUTE page(:seen);
        \\echo pages";
    let output = manual::run_script(&database, &(recipes + walk));
    let paged: Vec<&str> = output.split("pages\n").nth(1).unwrap().lines().collect();
    let mut db = database.connect();
    assert_eq!(
        paged.join("\n"),
        db.text("SELECT id, caption FROM photos ORDER BY id DESC LIMIT 40")
    );

    assert!(
        output.contains("on events_2027_02") && !output.contains("on events_2027_01"),
        "{output}"
    );
    let place = |id| format!("INSERT INTO events VALUES ({id}) RETURNING tableoid::regclass");
    assert_eq!(db.text(&place("id_ceil('2027-01-31 23:59:59.999+00')")), "events_2027_01");
    assert_eq!(db.text(&place("make_id('2027-02-01+00', 0, 0)")), "events_2027_02");
}
