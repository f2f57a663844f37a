//! tests/vectors.json, in Rust and in SQL.

use serde_json::Value;
use shardid_client::{Id, Key, Layout, Order, ParseIdError, Parts, Widths};
use shardid_harness::{Edition, TestDatabase};

const VECTORS: &str = include_str!("../../../../tests/vectors.json");

fn each(kind: &str) -> Vec<Value> {
    let all: Value = serde_json::from_str(VECTORS).unwrap();
    all[kind].as_array().filter(|it| !it.is_empty()).expect(kind).clone()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn number(value: &Value) -> i64 {
    value.as_i64().unwrap_or_else(|| text(value).parse().unwrap())
}

#[test]
fn rust_agrees() {
    let named = |name: &Value| Layout::built_in(text(name)).unwrap();
    for it in each("layouts") {
        let [time, node, sequence] =
            ["time_bits", "node_bits", "sequence_bits"].map(|field| number(&it[field]) as u32);
        let (widths, order) =
            (Widths { time, node, sequence }, Order::parse(text(&it["field_order"])));
        let layout =
            Layout::new(widths, order.unwrap(), number(&it["unit_ms"]), number(&it["epoch_ms"]));
        assert_eq!(layout, Some(named(&it["name"])));
    }
    for it in each("ids") {
        let [unix_ms, node, sequence] =
            ["unix_ms", "node", "sequence"].map(|field| number(&it[field]));
        let (id, layout): (Id, _) =
            (serde_json::from_value(it["id"].clone()).unwrap(), named(&it["layout"]));
        assert_eq!(id.decode(&layout), Parts { unix_ms, node, sequence });
        assert_eq!(Id::compose(&layout, id.decode(&layout)), Some(id));
        assert_eq!(serde_json::to_value(id).unwrap(), it["id"]);
        assert!((Id::floor(&layout, unix_ms)..=Id::ceil(&layout, unix_ms)).contains(&id), "{it}");
    }
    for it in each("bounds") {
        let bounds = [Id::floor, Id::ceil]
            .map(|bound| bound(&named(&"default".into()), number(&it["unix_ms"])).0);
        assert_eq!(bounds, [number(&it["floor"]), number(&it["ceil"])]);
    }
    for it in each("shard_for") {
        let shard = Key(number(&it["key"])).shard(number(&it["shard_count"]) as i32);
        assert_eq!(shard, Some(number(&it["shard"]) as i32));
    }
    for it in each("key_of_text") {
        assert_eq!(Key::of_text(text(&it["text"])).0, number(&it["key"]));
    }
    for it in each("key_of_uuid") {
        let uuid = u128::from_str_radix(&text(&it["uuid"]).replace('-', ""), 16).unwrap();
        assert_eq!(Key::of_uuid(&uuid.to_be_bytes()).0, number(&it["key"]));
    }
    for it in each("shortcodes") {
        let (id, shortcode) = (Id(number(&it["id"])), text(&it["shortcode"]));
        assert_eq!(
            (id.to_shortcode().as_str(), Id::from_shortcode(shortcode)),
            (shortcode, Ok(id))
        );
    }
}

#[test]
fn sql_agrees_in_both_editions() {
    const BOTH: [(&str, &str); 4] = [
        ("bounds", "(id_floor(at), id_ceil(at)) = (floor, ceil)"),
        ("key_of_text", "shardid.key_of(text) = key"),
        ("key_of_uuid", "shardid.key_of(uuid) = key"),
        (
            "ids",
            "layout <> 'default' OR decode_id(id) = (at, node, sequence) AND make_id(at, node, sequence) = id",
        ),
    ];
    const EXTENSION: [(&str, &str); 3] = [
        ("ids", "decode_id(id, layout) = (at, node, sequence) AND shardid.make_id_in(layout, at, node, sequence) = id"),
        ("shortcodes", "shardid.to_shortcode(id) = shortcode AND shardid.from_shortcode(shortcode) = id"),
        (
            "layouts",
            "(name, time_bits, node_bits, sequence_bits, field_order, unit_ms * interval '1 ms', epoch_ms) IN (
                SELECT name, time_bits, node_bits, sequence_bits, field_order, time_unit, extract(epoch FROM epoch) * 1000
                FROM shardid.layouts)",
        ),
    ];
    let failures = |kind: &str, holds: &str| {
        format!(
            "SELECT vector FROM json_to_recordset($json${}$json$) AS vector (
                 name text, time_bits int, node_bits int, sequence_bits int, field_order text, unit_ms int, epoch_ms bigint,
                 layout text, id bigint, unix_ms bigint, node int, sequence int, floor bigint, ceil bigint,
                 key bigint, shard_count int, shard int, text text, uuid uuid, shortcode text),
             LATERAL (SELECT 'epoch'::timestamptz + (unix_ms || ' ms')::interval AS at) AS time
             WHERE ({holds}) IS NOT TRUE",
            Value::from(each(kind))
        )
    };
    for (edition, own) in [(Edition::Extension, &EXTENSION[..]), (Edition::Plain, &[])] {
        let database = TestDatabase::with(edition);
        let mut db = database.connect();
        for (kind, holds) in BOTH.iter().chain(own) {
            assert_eq!(db.text(&failures(kind, holds)), "", "{edition:?}: {holds}");
        }
        for count in [1, 6, 2000, 8192] {
            // Only the extension can fix a large count without creating the shards.
            db.run("BEGIN");
            db.run(&match edition {
                Edition::Extension => format!("SELECT shardid.fix_shard_count({count})"),
                Edition::Plain if count <= 6 => format!("CALL shardid.create_shards({count})"),
                Edition::Plain => break,
            });
            let holds = format!("shard_count <> {count} OR shardid.shard_for(key) = shard");
            assert_eq!(db.text(&failures("shard_for", &holds)), "", "{edition:?}");
            db.run("ROLLBACK");
        }
    }
}

#[test]
fn text_that_is_no_id_is_refused() {
    assert_eq!(" 18446744073709551615\r\n".parse(), Ok(Id(-1)));
    assert_eq!("18446744073709551616".parse::<Id>(), Err(ParseIdError::TooBig));
    assert_eq!(["", "1e18", "1 2"].map(str::parse::<Id>), [Err(ParseIdError::NotANumber); 3]);
    assert!(serde_json::from_str::<Id>("2592252466151482368").is_err());
}

#[test]
fn the_tick_above_an_id_is_the_lowest_that_passes_it() {
    for order in [Order::TimeNodeSequence, Order::TimeSequenceNode] {
        let layout = Layout::new(Widths { time: 3, node: 2, sequence: 2 }, order, 10, 500).unwrap();
        for (id, node) in (0..96).flat_map(|id| (0..4).map(move |node| (id, node))) {
            let lowest = (0..32).find(|tick| layout.from_tick(*tick, node) > id);
            assert_eq!(
                layout.tick_above(layout.decode(id), node),
                lowest,
                "{order:?}, {id}, {node}"
            );
        }
    }
}
