//! Layouts by name: the built-in ones, and those defined in this database.

use std::cell::RefCell;
use std::ffi::CStr;

use pgrx::PgSqlErrorCode::ERRCODE_DUPLICATE_OBJECT;
use shardid_core::layout::{BUILT_IN, DEFAULT, Layout, Order, Widths};
use shardid_pg::error::{Error, TIME_OUT_OF_RANGE, UNKNOWN_OBJECT};
use shardid_pg::{BackendLocal, context, spi};

use crate::catalog::nodes::Pool;
use crate::catalog::{self, Config, citus};
use crate::pg::invalidation::{self, Generation};
use crate::pg::relation::{self, Lock};
use crate::pg::{clock, scan};
use crate::{rights, time};

const DEFINED: &CStr = c"defined_layouts";

type Named = (String, Layout);

/// Never borrowed across a call into PostgreSQL.
static CACHED: BackendLocal<RefCell<(Generation, Vec<Named>)>> =
    BackendLocal::new(RefCell::new((Generation::NEVER, Vec::new())));

/// Ignores letter case.
pub fn named(name: &str) -> Layout {
    find(name).unwrap_or_else(|| {
        Error::new(UNKNOWN_OBJECT, format!("layout \"{name}\" does not exist"))
            .hint("List them: SELECT name FROM shardid.layouts;")
            .raise()
    })
}

/// The name under which pools reserve numbers. Layouts that make the same IDs share one, as
/// `default` and `instagram` do on one epoch.
pub fn reserving_name(name: &str) -> String {
    let layout = named(name);
    let in_use = Pool::all().into_iter().filter_map(|pool| pool.layout);
    let mut names = [DEFAULT.into()].into_iter().chain(in_use);
    names.find(|it| find(it) == Some(layout)).unwrap_or_else(|| name.to_ascii_lowercase())
}

pub(super) fn find(name: &str) -> Option<Layout> {
    if name.eq_ignore_ascii_case(DEFAULT) {
        return Some(Layout::ours(Config::cached().epoch_ms));
    }
    pick(&BUILT_IN, name).or_else(|| cached(name)).or_else(|| pick(&defined(), name))
}

fn cached(name: &str) -> Option<Layout> {
    let (generation, layouts) = &*CACHED.borrow();
    pick(layouts, name).filter(|_| *generation == invalidation::generation())
}

fn pick(layouts: &[(impl AsRef<str>, Layout)], name: &str) -> Option<Layout> {
    layouts.iter().find(|(it, _)| it.as_ref().eq_ignore_ascii_case(name)).map(|(_, layout)| *layout)
}

pub fn built_in() -> impl Iterator<Item = Named> {
    let all = [(DEFAULT, named(DEFAULT))].into_iter().chain(BUILT_IN);
    all.map(|(name, layout)| (name.into(), layout))
}

pub fn defined() -> Vec<Named> {
    let generation = invalidation::generation();
    let stored = || scan::all(catalog::table(DEFINED), from_row);
    let layouts = citus::published().map_or_else(stored, |it| it.settings.layouts.clone());
    CACHED.replace((generation, layouts.clone()));
    layouts
}

fn from_row(row: &scan::Row) -> Named {
    // A negative width becomes one that is too large.
    let bits = |column| row.get::<i32>(column).cast_unsigned();
    let widths = Widths {
        time: bits("time_bits"),
        node: bits("node_bits"),
        sequence: bits("sequence_bits"),
    };
    let (name, order) = (row.text("name"), row.parsed("field_order", Order::parse));
    let layout = Layout::new(widths, order, row.get("unit_ms"), time::unix_ms(row.get("epoch")));
    let layout =
        layout.unwrap_or_else(|| row.invalid(&format!("Layout \"{name}\" is out of range.")));
    (name, layout)
}

/// Repeating a definition is harmless.
pub fn define(name: &str, layout: Layout) {
    rights::require_administrator("define a layout");
    context::require_writable(c"define_layout()");
    relation::lock(catalog::table(DEFINED), Lock::ShareRowExclusive);
    match find(name) {
        Some(existing) if existing == layout => return,
        Some(existing) => {
            Error::new(ERRCODE_DUPLICATE_OBJECT, format!("layout \"{name}\" already exists"))
                .detail(format!("It has {existing}, and cannot be changed."))
                .hint("Choose another name.")
                .raise()
        }
        None => {}
    }
    let (widths, scale) = (layout.widths(), layout.timescale());
    spi::run(
        "INSERT INTO shardid.defined_layouts VALUES ($1, $2, $3, $4, $5, $6, $7)",
        &[
            name.into(),
            i64::from(widths.time).into(),
            i64::from(widths.node).into(),
            i64::from(widths.sequence).into(),
            layout.order().name().into(),
            scale.unit_ms.into(),
            time::timestamp(scale.epoch_ms).into(),
        ],
    );
    if scale.end_ms() <= clock::unix_ms() {
        let end = time::describe(scale.end_ms());
        Error::new(
            TIME_OUT_OF_RANGE,
            format!("layout \"{name}\" ended at {end}, so it can only decode"),
        )
        .hint("To mint, define one with more time bits, a longer unit or a later epoch.")
        .warn();
    }
}
