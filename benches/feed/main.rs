//! The feed on a graph of 100,000 users and 1,000,000 posts, on one server and on two.

mod graph;
mod memory;
mod pages;
mod writes;

fn main() {
    for count in [1, 2] {
        println!("The feed on {count} server(s), 16 shards");
        let mut few = graph::load(count, 16);
        pages::first_reads(&mut few.db);
        pages::measure(&mut few.db, count == 1);

        println!("With 2,000 shards");
        let mut many = graph::load(count, 2000);
        pages::first_reads(&mut many.db);
        pages::compare(&mut few.db, &mut many.db);
        let mut audiences = [graph::empty(count, 200), many];
        audiences.iter().for_each(writes::add_audience);
        writes::one_post(&mut audiences);
        memory::of_wide_readers(&audiences[1]);
        drop(audiences);

        println!("Writing, with 16 shards");
        writes::publishing(&mut few.db);
        writes::delivering(&few.servers, &mut few.db);
    }
}
