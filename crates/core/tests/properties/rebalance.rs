use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use shardid_core::id::Shard;
use shardid_core::rebalance::{Holding, Transfer, drain, even_out, even_out_bytes};

fn holdings(sizes: &[(usize, bool)]) -> Vec<Holding> {
    let mut shards = Shard::first(Shard::LIMIT);
    let hold = |&(size, takes_part): &(usize, bool)| Holding {
        shards: shards.by_ref().take(size).collect(),
        takes_part,
    };
    sizes.iter().map(hold).collect()
}

fn apply(servers: &mut [Holding], Transfer { shard, from, to }: Transfer) {
    let place = servers[from].shards.iter().position(|it| *it == shard).unwrap();
    servers[from].shards.remove(place);
    servers[to].shards.push(shard);
}

/// Tries every choice of the servers that get an odd shard.
fn fewest_moves(sizes: &[(usize, bool)]) -> usize {
    let total: usize = sizes.iter().map(|it| it.0).sum();
    let members: Vec<usize> = sizes.iter().filter(|it| it.1).map(|it| it.0).collect();
    let arrivals = |odd: usize| -> usize {
        let share = |rank: usize| total / members.len() + (odd >> rank & 1);
        members.iter().enumerate().map(|(rank, size)| share(rank).saturating_sub(*size)).sum()
    };
    let choices = (0..1usize << members.len())
        .filter(|odd| odd.count_ones() as usize == total % members.len());
    choices.map(arrivals).min().unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

    #[test]
    fn replanning_after_each_move_ends_even_in_the_fewest_moves(
        mut sizes in prop::collection::vec((0..30usize, any::<bool>()), 1..7),
    ) {
        sizes[0].1 = true;
        let mut servers = holdings(&sizes);
        for remaining in (1..=fewest_moves(&sizes)).rev() {
            let plan = even_out(&servers);
            prop_assert_eq!(plan.len(), remaining);
            apply(&mut servers, plan[0]);
        }
        prop_assert_eq!(even_out(&servers), []);
        let loads = || servers.iter().filter(|it| it.takes_part).map(|it| it.shards.len());
        prop_assert!(loads().max().unwrap() - loads().min().unwrap() <= 1);
        prop_assert!(servers.iter().all(|it| it.takes_part || it.shards.is_empty()));
    }

    #[test]
    fn evening_out_bytes_a_group_at_a_time_ends_within_one_shard_of_even(
        mut sizes in prop::collection::vec((0..30usize, any::<bool>()), 1..7),
        bytes in prop::collection::vec(prop_oneof![0..100i64, 0..100_000i64], 180),
    ) {
        sizes[0].1 = true;
        let (mut servers, size) = (holdings(&sizes), |shard: Shard| bytes[shard.number() as usize]);
        for round in 0.. {
            let plan = even_out_bytes(&servers, size);
            let Some(first) = plan.first().copied() else { break };
            prop_assert!(round < 500);
            let group = plan.into_iter().filter(|it| (it.from, it.to) == (first.from, first.to));
            group.take(5).for_each(|it| apply(&mut servers, it));
        }
        let members = servers.iter().filter(|it| it.takes_part);
        let loads: Vec<i64> = members.map(|it| it.shards.iter().copied().map(size).sum()).collect();
        let largest = servers.iter().flat_map(|it| &it.shards).copied().map(size).max().unwrap_or(0);
        let mean = loads.iter().sum::<i64>() / loads.len() as i64;
        let gap = loads.iter().max().unwrap() - loads.iter().min().unwrap();
        prop_assert!(gap <= (largest * 10 / 9 + 1).max(mean / 20) + mean / 50, "{loads:?}");
        prop_assert!(servers.iter().all(|it| it.takes_part || it.shards.is_empty()));
    }

    #[test]
    fn draining_moves_only_that_servers_shards_to_the_emptiest(
        mut sizes in prop::collection::vec((0..30usize, any::<bool>()), 2..7),
    ) {
        sizes[1].1 = true;
        let mut servers = holdings(&sizes);
        let plan = drain(&servers, 0);
        prop_assert_eq!(plan.len(), sizes[0].0);
        for transfer in plan {
            let takers = servers[1..].iter().filter(|it| it.takes_part);
            let emptiest = takers.map(|it| it.shards.len()).min();
            prop_assert!(transfer.from == 0 && servers[transfer.to].takes_part);
            prop_assert_eq!(Some(servers[transfer.to].shards.len()), emptiest);
            apply(&mut servers, transfer);
        }
    }
}
