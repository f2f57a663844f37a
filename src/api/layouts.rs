use std::ffi::CStr;
use std::ops::RangeInclusive;

use pgrx::datum::{Interval, TimestampWithTimeZone as Timestamp};
use pgrx::prelude::*;
use shardid_core::layout::{FIELD_BITS, Layout, Order, Parts, TIME_BITS, UNIT_MS, Widths};
use shardid_pg::error::{Error, OUT_OF_RANGE, required};

use super::arguments::{duration_ms, filled_text, invalid, text, within};
use crate::layouts::{self, minting};
use crate::pg::record::Record;
use crate::pg::relation;
use crate::{generator, time};

#[pg_extern(sql = false)]
fn decode_id_in(id: i64, layout: &[u8]) -> Record {
    let Parts { unix_ms, node, sequence } =
        layouts::named(&text(Some(layout), "layout")).decode(id);
    Record::new([time_or_infinity(unix_ms).into(), (node as i32).into(), (sequence as i32).into()])
}

#[pg_extern(sql = false)]
fn make_id_in(layout: &[u8], at: Timestamp, node: i64, sequence: i64) -> i64 {
    let layout = layouts::named(&text(Some(layout), "layout"));
    let parts = Parts {
        unix_ms: time::unix_ms(at),
        node: within(node, 0..=layout.max_node(), "node"),
        sequence: within(sequence, 0..=layout.max_sequence(), "sequence"),
    };
    // In a layout that outlasts PostgreSQL's calendar, infinity would have a unit.
    let id = layout.compose(parts).filter(|_| at.is_finite());
    id.unwrap_or_else(|| generator::out_of_range("time", parts.unix_ms, layout.timescale()).raise())
}

#[pg_extern(sql = false)]
fn next_id_in(sequence: Option<pg_sys::Oid>, layout: Option<&[u8]>, node: Option<i64>) -> i64 {
    let (sequence, name) = (required(sequence, "sequence"), text(layout, "layout"));
    let layout = layouts::named(&name);
    let node = within(required(node, "node"), 0..=layout.max_node(), "node");
    minting::next_id(sequence, &name, layout, node)
}

/// Returns the OID as a number, because pgrx would turn OID zero into a null.
#[pg_extern(sql = false)]
fn sequence_ref_in(name: &CStr) -> i64 {
    relation::named(name).map_or(0, |oid| oid.to_u32().into())
}

#[pg_extern(sql = false)]
fn define_layout(
    name: Option<&[u8]>,
    time_bits: Option<i64>,
    node_bits: Option<i64>,
    sequence_bits: Option<i64>,
    epoch: Option<Timestamp>,
    time_unit: Option<Interval>,
    field_order: Option<&[u8]>,
) {
    let name = layout_name(name);
    let widths = Widths {
        time: width(time_bits, TIME_BITS, "time_bits"),
        node: width(node_bits, FIELD_BITS, "node_bits"),
        sequence: width(sequence_bits, FIELD_BITS, "sequence_bits"),
    };
    let epoch_ms = time::epoch_ms(required(epoch, "epoch"));
    let layout = Layout::new(widths, order(field_order), unit_ms(time_unit), epoch_ms);
    let layout = layout.unwrap_or_else(|| {
        let total = widths.time + widths.node + widths.sequence;
        Error::new(OUT_OF_RANGE, format!("the fields of layout \"{name}\" take {total} bits"))
            .hint("Use at most 63, or 64 with the sign bit, which is never set.")
            .raise()
    });
    layouts::define(&name, layout);
}

#[pg_extern(sql = false)]
#[expect(clippy::type_complexity, reason = "pgrx reads the columns from the signature")]
fn all_layouts() -> TableIterator<
    'static,
    (
        name!(name, String),
        name!(time_bits, i32),
        name!(node_bits, i32),
        name!(sequence_bits, i32),
        name!(field_order, &'static str),
        name!(time_unit, Interval),
        name!(epoch, Timestamp),
        name!(ends_at, Timestamp),
        name!(built_in, bool),
    ),
> {
    let built_in = layouts::built_in().map(|it| (it, true));
    let defined = layouts::defined().into_iter().map(|it| (it, false));
    TableIterator::new(built_in.chain(defined).map(|((name, layout), is_built_in)| {
        let (widths, scale) = (layout.widths(), layout.timescale());
        (
            name,
            widths.time as i32,
            widths.node as i32,
            widths.sequence as i32,
            layout.order().name(),
            time::interval(scale.unit_ms),
            time::timestamp(scale.epoch_ms),
            time_or_infinity(scale.end_ms()),
            is_built_in,
        )
    }))
}

/// A layout can outlast PostgreSQL's calendar, and decoding must not fail.
fn time_or_infinity(unix_ms: i64) -> Timestamp {
    /// 294277-01-01 00:00 UTC.
    const END_OF_CALENDAR_MS: i64 = 9_224_318_016_000_000;
    if unix_ms < END_OF_CALENDAR_MS {
        time::timestamp(unix_ms)
    } else {
        Timestamp::positive_infinity()
    }
}

fn layout_name(name: Option<&[u8]>) -> String {
    let name = filled_text(name, "name");
    if !name.bytes().all(|it| it.is_ascii_graphic() || it == b' ') {
        invalid(format!("invalid layout name \"{name}\"")).hint("Use printable ASCII.").raise();
    }
    name.to_ascii_lowercase()
}

fn width(bits: Option<i64>, range: RangeInclusive<i64>, name: &str) -> u32 {
    within(required(bits, name), range, name) as u32
}

fn unit_ms(unit: Option<Interval>) -> i64 {
    if let Some(unit) = unit.filter(|unit| unit.as_micros() % 1000 != 0) {
        invalid(format!("time_unit {unit} is not a whole number of milliseconds")).raise();
    }
    duration_ms(unit, UNIT_MS, "time_unit")
}

fn order(field_order: Option<&[u8]>) -> Order {
    let typed = text(field_order, "field_order");
    Order::parse(&typed).unwrap_or_else(|| {
        invalid(format!("invalid field_order \"{typed}\""))
            .detail("It names each field once, with time above the sequence so that IDs rise.")
            .hint(format!("Use '{}'.", Order::ALL.map(Order::name).join("' or '")))
            .raise()
    })
}
