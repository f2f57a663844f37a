//! A `Cluster` on shards that Citus has.

use shardid_client::{Cluster, ClusterOptions, Id};
use shardid_harness::Citus;

use crate::{caption, connect, connect_with, post, refusal, settings, wait, with_photos};

#[test]
fn the_coordinator_takes_the_writes_and_the_workers_the_reads() {
    if !Citus::is_installed() {
        assert!(std::env::var_os("SHARDID_REQUIRE_CITUS").is_none(), "Citus is missing");
        return eprintln!("Skipped: this PostgreSQL does not have Citus");
    }
    let mut citus = Citus::start(2);
    let mut db = with_photos(&citus.coordinator, "4");
    db.run("CALL shardid.distribute_shards()");
    db.run("CREATE TABLE public.only_here AS SELECT 'here' AS place");
    let cluster = connect(&citus.coordinator);
    let port_of = |cluster: &Cluster, shard| -> i32 {
        wait(cluster.shard(shard).query_one("SELECT inet_server_port()", &[])).unwrap().get(0)
    };

    let ids: Vec<Id> = (0..4).map(|shard| post(&cluster, shard, "first")).collect();
    for (id, (shard, server)) in ids.iter().zip(cluster.map()) {
        assert_eq!((id.shard(), caption(&cluster, *id).unwrap().as_str()), (shard, "first"));
        let located = db.text(&format!("SELECT server, port FROM shardid.locate({id})"));
        assert_eq!(format!("{server}|{}", port_of(&cluster, shard)), located);
    }
    let minted = wait(cluster.shard(2).query_one("SELECT next_id()", &[])).unwrap();
    assert_eq!(minted.get::<_, Id>(0).shard(), 2);
    assert_eq!(wait(cluster.shard(2).query("SELECT place FROM only_here", &[])).unwrap().len(), 1);
    assert_eq!(wait(cluster.newest("SELECT id FROM photos", &[], None, 9)).unwrap().rows.len(), 4);
    let options = ClusterOptions { read_from_citus_workers: false, ..Default::default() };
    assert_eq!(
        port_of(&connect_with(&citus.coordinator, options), 1),
        i32::from(citus.coordinator.port)
    );
    refusal(wait(Cluster::connect(&settings(&citus.workers[0]))), "a Citus worker");

    let source = port_of(&cluster, 1);
    let target =
        citus.workers.iter().map(|it| i32::from(it.port)).find(|port| *port != source).unwrap();
    db.run(&format!(
        "SELECT citus_schema_move('shard_0001', '127.0.0.1', {target}, 'block_writes')"
    ));
    let edit = cluster.shard(1).transaction(|tx| async move {
        tx.execute("UPDATE photos SET caption = 'moved'", &[]).await
    });
    assert_eq!(wait(edit).unwrap(), 1);
    assert_eq!(caption(&cluster, ids[1]).unwrap(), "moved");
    wait(cluster.reload()).unwrap();
    assert_eq!(port_of(&cluster, 1), target);

    citus.coordinator.stop();
    assert_eq!(caption(&cluster, ids[1]).unwrap(), "moved");
}
