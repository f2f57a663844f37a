//! What moving, routing and migrating cost. docs/moves.md explains each part.

mod moves;
mod pause;
mod scale;

use shardid_benches::{Target, interleaved, judge, run_parts, seconds, server};
use shardid_harness::{Cluster, Connection};

const PHOTOS: &str = "CALL shardid.migrate('photos', 'CREATE TABLE photos (id bigint PRIMARY KEY DEFAULT next_id(), caption text)')";
const ROUTER: &str = "CALL shardid.create_router('photos', 'id', 'id')";

fn main() {
    run_parts(&[
        ("creating", &scaling),
        ("monitoring", &scale::measure),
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
    println!("Creating a router over 2,000 shards: {:.1} s", seconds(|| db.run(ROUTER)));
    lookups(&mut db);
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

fn lookups(db: &mut Connection) {
    let insert = "INSERT INTO sharded.photos SELECT next_id_for(n) FROM generate_series(0, 1999, 7) n RETURNING id";
    let ids: Vec<i64> = db.column(insert);
    let tables: [fn(i64) -> String; 2] = [
        |id| format!("sharded_parts.photos_{:04}", shardid_core::id::shard(id).number()),
        |_| "sharded.photos".into(),
    ];
    let micros = interleaved(21, &tables, |table| {
        let mut look_up =
            |id: &i64| db.run(&format!("SELECT * FROM {} WHERE id = {id}", table(*id)));
        seconds(|| ids.iter().for_each(&mut look_up)) * 1e6 / ids.len() as f64
    });
    println!(
        "A lookup at 2,000 shards: foreign table {:.0} µs, router {:.0} µs",
        micros[0], micros[1]
    );
    judge("the router's time over the foreign table's", micros[1] / micros[0], Target::AtMost(1.5));
}
