//! What moving, routing and migrating cost. docs/moves.md explains each part.

mod moves;
mod pause;
mod routers;
mod scale;

use shardid_benches::{Target, interleaved, judge, run_parts, seconds, server};
use shardid_harness::Cluster;

const PHOTOS: &str = "CALL shardid.migrate('photos', 'CREATE TABLE photos (id bigint PRIMARY KEY DEFAULT next_id(), caption text)')";
const ROUTER: &str = "CALL shardid.create_router('photos', 'id', 'id')";

fn main() {
    run_parts(&[
        ("creating", &scaling),
        ("monitoring", &scale::measure),
        ("routers", &routers::measure),
        ("small_moves", &moves::many_small_shards),
        ("large_move", &moves::one_large_shard),
        ("many_shards", &many_shards),
    ]);
}

fn many_shards() {
    let cluster = Cluster::unjoined(&Cluster::builder(server()), 2);
    cluster.add(0);
    cluster.add(1);
    let mut db = cluster.connect();
    db.run("CALL shardid.create_shards(2000, '{a,b}')");
    db.run(PHOTOS);
    db.run(ROUTER);
    pause::measure(&cluster);
}

fn scaling() {
    let server = server().start();
    let times = interleaved(3, &[200, 2000], |count| {
        server.connect().run("CREATE DATABASE trial");
        let mut db = server.connect_as("postgres", "trial");
        db.run("CREATE EXTENSION shardid");
        let time = seconds(|| {
            db.run(&format!("CALL shardid.create_shards({count})"));
            db.run(PHOTOS);
        });
        server.connect().run("DROP DATABASE trial WITH (FORCE)");
        time
    });
    println!(
        "Creating and migrating: 200 shards {:.2} s, 2,000 shards {:.2} s",
        times[0], times[1]
    );
    judge("2,000 over 200", times[1] / times[0], Target::AtMost(12.0));
}
