//! Whether `shard_stats` and `doctor()` take time in proportion to the shards, here and under Citus.

use shardid_benches::{Target, interleaved, judge, seconds, server};
use shardid_harness::{Citus, Cluster, Connection};

use crate::PHOTOS;

const COUNTS: [usize; 2] = [200, 2000];

pub fn measure() {
    let builder = Cluster::builder(server());
    let clusters = COUNTS.map(|count| {
        let cluster = Cluster::unjoined(&builder, 1);
        cluster.add(0);
        cluster.connect().run(&format!("CALL shardid.create_shards({count}, '{{local,a}}')"));
        cluster.connect().run(PHOTOS);
        cluster
    });
    compare("on two servers", |index| clusters[index].connect());
    drop(clusters);

    if !Citus::is_installed() {
        return println!("Not measuring distributed shards: this PostgreSQL has no Citus");
    }
    let clusters = COUNTS.map(|count| {
        let cluster = Citus::unjoined(&Citus::builder(server()).set("fsync = off"), 1);
        cluster.join();
        let mut db = cluster.connect();
        db.run("CREATE EXTENSION shardid");
        db.run(&format!("CALL shardid.create_shards({count})"));
        db.run(PHOTOS);
        db.run("CALL shardid.distribute_shards()");
        cluster
    });
    compare("under Citus", |index| clusters[index].connect());
}

/// Each call has a new connection, as a monitor's would, so its caches are cold.
fn compare(place: &str, connect: impl Fn(usize) -> Connection) {
    for subject in ["shard_stats", "doctor()"] {
        let times = interleaved(3, &[0, 1], |index| {
            let mut db = connect(*index);
            seconds(|| db.run(&format!("SELECT * FROM shardid.{subject}")))
        });
        println!("{subject} {place}: 200 shards {:.3} s, 2,000 shards {:.3} s", times[0], times[1]);
        judge("2,000 over 200", times[1] / times[0], Target::AtMost(12.0));
    }
}
