use proptest::prelude::*;
use shardid_core::id::{self, Shard};
use shardid_core::layout::{BUILT_IN, Layout, Order, Parts, Widths};

/// Many of these fill all 64 bits, where the sign gets in the way.
fn layouts() -> impl Strategy<Value = Layout> {
    let order = prop::sample::select(&Order::ALL[..]);
    let unit_ms = prop_oneof![Just(1_i64), 1..=3_600_000_i64];
    (2..=63_u32, 0..=31_u32, 0..=31_u32, order, unit_ms, -(1_i64 << 42)..1 << 42).prop_map(
        |(time, node, sequence, order, unit_ms, epoch_ms)| {
            let widths = Widths { time: time.min(64 - node - sequence), node, sequence };
            Layout::new(widths, order, unit_ms, epoch_ms).unwrap()
        },
    )
}

#[test]
fn the_stored_description_never_changes() {
    let (_, sonyflake) = BUILT_IN.iter().find(|(name, _)| *name == "sonyflake").unwrap();
    assert_eq!(
        sonyflake.to_string(),
        "39+8+16 bits of time, sequence, node; 10 ms from Unix ms 1409529600000"
    );
}

#[test]
fn what_does_not_fit_is_no_layout() {
    for [time, node, sequence] in [[42, 13, 10], [1, 1, 1], [64, 0, 0], [20, 32, 1], [20, 1, 32]] {
        let widths = Widths { time, node, sequence };
        assert_eq!(Layout::new(widths, Order::TimeNodeSequence, 1, 0), None, "{widths:?}");
    }
}

#[test]
fn an_order_is_read_as_people_write_it() {
    assert_eq!(Order::parse(" Time|Counter|SHARD "), Some(Order::TimeSequenceNode));
    for text in ["", "time, node", "time, node, node", "sequence, time, node"] {
        assert_eq!(Order::parse(text), None, "{text}");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn parts_come_back(layout in layouts(), unit in 0..1_i64 << 40, node: i64, sequence: i64) {
        let scale = layout.timescale();
        let parts = Parts {
            unix_ms: scale.start_of(unit & scale.unit_of(scale.max_tick())),
            node: node & layout.max_node(),
            sequence: sequence & layout.max_sequence(),
        };
        let late_in_the_unit = Parts { unix_ms: parts.unix_ms + scale.unit_ms - 1, ..parts };
        prop_assert_eq!(layout.compose(late_in_the_unit).map(|id| layout.decode(id)), Some(parts));
        for unfit in [
            Parts { node: layout.max_node() + 1, ..parts },
            Parts { sequence: layout.max_sequence() + 1, ..parts },
            Parts { unix_ms: scale.epoch_ms - 1, ..parts },
        ] {
            prop_assert_eq!(layout.compose(unfit), None);
        }
    }

    #[test]
    fn a_nodes_ids_rise_and_are_never_negative(layout in layouts(), tick: i64, node: i64) {
        let max_tick = layout.timescale().max_tick();
        let (tick, node) = ((tick & max_tick).max(1), node & layout.max_node());
        prop_assert!(layout.from_tick(tick - 1, node) >= 0);
        prop_assert!(layout.from_tick(tick - 1, node) < layout.from_tick(tick, node));
        prop_assert!(layout.from_tick(tick, node) <= layout.from_tick(max_tick, layout.max_node()));
    }

    #[test]
    fn any_number_decodes(layout in layouts(), id: i64) {
        let parts = layout.decode(id);
        prop_assert!(parts.unix_ms >= layout.timescale().epoch_ms);
        prop_assert!(i32::try_from(parts.node | parts.sequence).is_ok_and(|bits| bits >= 0));
    }

    #[test]
    fn our_layout_is_the_id_format(id: i64, tick in 0..=id::MAX_TICK, shard in 0..Shard::LIMIT) {
        let ours = Layout::ours(0);
        prop_assert_eq!(ours.timescale(), id::timescale(0));
        prop_assert_eq!(ours.from_tick(tick, shard), id::from_tick(tick, Shard::new(shard).unwrap()));
        let (node, sequence) = (id::shard(id).number().into(), id::sequence(id));
        prop_assert_eq!(ours.decode(id), Parts { unix_ms: id::milliseconds(id), node, sequence });
    }
}
