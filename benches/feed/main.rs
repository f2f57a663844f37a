//! The feed on a graph of 100,000 users and 1,000,000 posts, on one server and on two.

mod graph;
mod pages;
mod writes;

fn main() {
    for count in [1, 2] {
        println!("The feed on {count} server(s), {} shards", graph::SHARDS);
        let (servers, mut db) = graph::load(count);
        pages::first_reads(&mut db);
        pages::measure(&mut db, count == 1);
        writes::publishing(&mut db);
        writes::delivering(&servers, &mut db);
    }
}
