//! What a router costs, beside a plain table. docs/routers.md has the figures.

use shardid_benches::{Target, interleaved, judge, seconds, server};
use shardid_harness::{Cluster, Connection};

const COLUMNS: &str = "id bigint PRIMARY KEY DEFAULT next_id(), user_id bigint, caption text";
const BY_ID: &str = "CALL shardid.create_router('photos', 'id', 'id')";
const BY_KEY: &str = "CALL shardid.create_router('photos', 'user_id', 'key', 'by_user')";

pub fn measure() {
    let (few, many) = (cluster(200), cluster(2000));
    creation(&few, &many);
    lookups(&mut many.connect());
    drop((few, many));
    loads(&cluster(64));
}

fn cluster(shards: usize) -> Cluster {
    let cluster = Cluster::unjoined(&Cluster::builder(server()), 2);
    cluster.add(0);
    cluster.add(1);
    let mut db = cluster.connect();
    db.run(&format!("CALL shardid.create_shards({shards}, '{{a,b}}')"));
    db.run(&format!("CALL shardid.migrate('photos', 'CREATE TABLE photos ({COLUMNS})')"));
    db.run(&format!("CREATE TABLE plain ({COLUMNS})"));
    cluster
}

fn creation(few: &Cluster, many: &Cluster) {
    let times = interleaved(3, &[few, many], |cluster| {
        let mut db = cluster.connect();
        let time = seconds(|| db.run(BY_KEY));
        db.run("CALL shardid.drop_router('by_user')");
        time
    });
    println!("Creating a router: 200 shards {:.2} s, 2,000 shards {:.2} s", times[0], times[1]);
    judge("2,000 over 200", times[1] / times[0], Target::AtMost(10.0));
}

fn lookups(db: &mut Connection) {
    db.run(BY_ID);
    let ids: Vec<i64> = db.column(
        "INSERT INTO plain SELECT next_id_for(n), n FROM generate_series(0, 1999, 7) n RETURNING id",
    );
    db.run("INSERT INTO sharded.photos TABLE plain");
    let micros = interleaved(11, &["plain", "sharded.photos"], |table| {
        let look_up = |id: &i64| db.run(&format!("SELECT * FROM {table} WHERE id = {id}"));
        seconds(|| ids.iter().for_each(look_up)) * 1e6 / ids.len() as f64
    });
    println!(
        "A lookup at 2,000 shards: plain table {:.0} µs, router {:.0} µs, {:.1} times as long",
        micros[0],
        micros[1],
        micros[1] / micros[0]
    );
}

fn loads(cluster: &Cluster) {
    const ROWS: usize = 200_000;
    let mut db = cluster.connect();
    db.run(BY_ID);
    db.run(BY_KEY);
    db.run(&format!(
        "CREATE TABLE source AS
         SELECT make_id(shardid.epoch() + n * interval '1 ms', n % 64, 0) AS id, n AS user_id, md5(n::text) AS caption
         FROM generate_series(1, {ROWS}) n"
    ));
    let loads = [
        ("plain", "id, user_id, caption"),
        ("sharded.photos", "id, user_id, caption"),
        ("sharded.by_user", "id, user_id, caption"),
        ("sharded.by_user", "user_id, caption"),
    ];
    let times = interleaved(7, &loads, |(table, columns)| {
        db.run("TRUNCATE plain");
        for server in &cluster.data {
            let mut server = server.connect();
            let tables = "SELECT string_agg(oid::regclass::text, ', ') FROM pg_class WHERE relname = 'photos'";
            let tables = server.text(tables);
            server.run(&format!("TRUNCATE {tables}"));
        }
        let load = format!("INSERT INTO {table} ({columns}) SELECT {columns} FROM source");
        seconds(|| db.run(&load))
    });
    println!("Loading 200,000 rows into 64 shards, over {:.2} s for a plain table", times[0]);
    let cases = ["routed by ID", "routed by key, with IDs", "routed by key, minting the IDs"];
    for (case, time) in cases.iter().zip(&times[1..]) {
        judge(case, time / times[0], Target::AtMost(3.0));
    }
}
