//! How fast a `Minter` is in layout `hlc`, in a burst and for good.

use std::hint::black_box;
use std::thread;
use std::time::Duration;

use shardid_benches::{Target, interleaved, judge, seconds, server};
use shardid_client::{Minter, MinterOptions};

const CAP: f64 = 4_096_000.0;
const IDS: usize = 2_000_000;

pub fn measure() {
    let server = server().start();
    server.connect().run("SELECT shardid.create_node_pool('web', 1024, layout => 'hlc')");
    // The first never waits. The second has used up its lead before it is timed.
    let (burst, sustained) = (Duration::from_secs(60), Duration::from_millis(50));
    let contenders = [(burst, 1), (burst, 2), (sustained, 1), (sustained, 2)];
    let rates = interleaved(5, &contenders, |&(max_lead, threads)| {
        let options = MinterOptions { max_lead, ..Default::default() };
        let minter = Minter::lease_with(&crate::settings(&server), "web", options).unwrap();
        let mint = |count| (0..count).for_each(|_| _ = black_box(minter.next_id().unwrap()));
        mint(IDS / 2);
        let all = || {
            thread::scope(|scope| {
                (0..threads).for_each(|_| _ = scope.spawn(|| mint(IDS / threads)))
            })
        };
        IDS as f64 / seconds(all)
    });
    println!("A Minter in layout hlc, whose cap is {CAP} IDs a second");
    for ((max_lead, threads), rate) in contenders.into_iter().zip(rates) {
        let (what, least) =
            if max_lead == burst { ("in a burst", 1.0) } else { ("sustained", 0.99) };
        let what = format!("{threads} thread(s), {what}, {rate:.0} a second; over the cap");
        judge(&what, rate / CAP, Target::AtLeast(least));
    }
}
