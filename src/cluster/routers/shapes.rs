//! A router's table as the shards now have it. While a migration runs, they differ.

use shardid_core::id::Shard;
use shardid_pg::value::Value;

use super::columns::Column;
use super::route_check;
use crate::catalog::Router;
use crate::cluster::rpc::Connection;

pub struct Shape {
    /// Never empty.
    pub shards: Vec<Shard>,
    /// The router, under the names that its table and column have in these shards.
    pub router: Router,
    pub has_check: bool,
    /// The table is partitioned or inherited.
    pub has_children: bool,
}

impl Shape {
    /// A shard that has lost the table, or its routed column, is in none.
    pub fn all(server: &Connection, router: &Router, shards: &[Shard]) -> Vec<Self> {
        let numbers = Value::Ints(shards.iter().map(|it| it.number().into()).collect());
        let (check, table, column) = (&route_check::name(router), &router.table, &router.column);
        let parameters = [check.into(), table.into(), column.into(), numbers];
        let read = |(shards, table, column, has_check, has_children)| {
            let router = Router { name: router.name.clone(), table, column, ..*router };
            Self { shards, router, has_check, has_children }
        };
        server.rows(include_str!("shapes.sql"), &parameters).into_iter().map(read).collect()
    }

    pub fn of(server: &Connection, router: &Router, shard: Shard) -> Option<Self> {
        Self::all(server, router, &[shard]).pop()
    }

    pub fn columns(&self, server: &Connection) -> Vec<Column> {
        Column::of_shard(server, &self.router, self.shards[0])
    }
}
