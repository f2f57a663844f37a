use shardid_harness::Cluster;

use crate::routed;

#[test]
fn an_insert_through_a_router_gives_its_id_wherever_that_was_minted() {
    let cluster = Cluster::start(1);
    routed(&cluster, 2, "local,a").run("CREATE TABLE other (id serial)");
    for key in 0..2 {
        let mut db = cluster.connect();
        db.run("INSERT INTO other DEFAULT VALUES");
        db.run(&format!(
            "INSERT INTO sharded.by_user (id, user_id) VALUES (next_id_for({key}), {key})"
        ));
        assert!(db.value::<bool>(&format!(
            "SELECT id = lastval() FROM sharded.by_user WHERE user_id = {key}"
        )));
    }
}
