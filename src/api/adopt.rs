use pgrx::prelude::*;
use shardid_pg::context;
use shardid_pg::error::required;
use shardid_pg::list::List;
use shardid_pg::text::Text;

use super::arguments::{self, text};
use crate::adopt::key::{Key, Table};
use crate::adopt::{self, advice, locks, plan};

#[pg_extern(sql = false)]
fn adopt(table: Option<pg_sys::Oid>, column: Option<&[u8]>, shard: Option<i64>) {
    let shard = shard.is_some().then(|| arguments::shard(shard));
    adopt::adopt(required(table, "table_name"), &text(column, "column_name"), shard);
}

#[pg_extern(sql = false)]
fn adoption_plan(
    table: Option<pg_sys::Oid>,
    column: Option<&[u8]>,
) -> TableIterator<
    'static,
    (
        name!(rewritten_table, Text),
        name!(widened_column, Text),
        name!(current_type, Text),
        name!(bytes, i64),
        name!(obstacles, Option<Text>),
    ),
> {
    let key = Key::find(Table::find(required(table, "table_name")), &text(column, "column_name"));
    let narrow = plan::narrow_columns(&key);
    advice::give(&key, &narrow);
    TableIterator::new(narrow.into_iter().map(|it| {
        let bytes = it.table_bytes();
        (Text(it.table), Text(it.column), Text(it.type_name), bytes, it.obstacles.map(Text))
    }))
}

#[pg_extern(sql = false)]
fn lock_tables(tables: Option<List<pg_sys::Oid>>) {
    context::require_writable(c"lock_tables()");
    let tables = required(tables, "tables").into_iter().map(|it| required(it, "a table"));
    locks::lock_owned(&tables.collect::<Vec<_>>());
}
