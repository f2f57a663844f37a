use pgrx::prelude::*;

use super::arguments::text;
use crate::api::arguments::{self, required};
use crate::around::adopt::key::{Key, Table};
use crate::around::adopt::{self, plan};
use crate::pg::text::Text;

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
    TableIterator::new(plan::narrow_holders(&key).into_iter().map(|it| {
        let bytes = it.table_bytes();
        (Text(it.table), Text(it.column), Text(it.type_name), bytes, it.obstacles.map(Text))
    }))
}
