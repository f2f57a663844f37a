//! Running SQL on a server of the cluster, which may be this database.

use std::time::Duration;

use serde_json::Value;

use super::link::Link;
use super::member::Membership;
use super::{foreign, servers};
use crate::catalog::LOCAL;
use crate::pg::failure::{Failure, attempt};
use crate::spi::{self, quote_literal};

pub enum Node {
    /// This database, inside the current transaction.
    Here,
    Linked(Link),
}

impl Node {
    pub fn reach(server: &str) -> Self {
        Self::try_reach(server).unwrap_or_else(|failure| failure.raise())
    }

    pub fn try_reach(server: &str) -> Result<Self, Failure> {
        if server == LOCAL { Ok(Self::Here) } else { Self::try_connect(server) }
    }

    /// A connection of its own, to this database too.
    pub fn connect(server: &str) -> Self {
        Self::try_connect(server).unwrap_or_else(|failure| failure.raise())
    }

    /// Checks that the address leads where it should, before anything is done there.
    pub fn try_connect(server: &str) -> Result<Self, Failure> {
        let link = Link::open(server)
            .map_err(|failure| failure.or_hint(foreign::connection_hint(server)))?;
        let expected = if server == LOCAL {
            servers::identity()
        } else {
            Membership::read().map(|here| here.label_of(server)).unwrap_or_default()
        };
        link.try_value(&format!("SELECT shardid.node_greet({})", quote_literal(expected)))
            .map_err(|failure| failure.or_hint(foreign::connection_hint(server)))?;
        Ok(Self::Linked(link))
    }

    /// Gives up on any statement that takes another server longer.
    pub fn impatient(self, patience: Duration) -> Self {
        match self {
            Self::Here => self,
            Self::Linked(link) => Self::Linked(link.impatient(patience)),
        }
    }

    /// The last statement's value, as text. Each must be a command, or return one row of one column.
    pub fn try_run(&self, sql: &str) -> Result<Option<String>, Failure> {
        match self {
            Self::Here => attempt(|| spi::fresh_text(sql)),
            Self::Linked(link) => link.try_value(sql),
        }
    }

    pub fn run(&self, sql: &str) -> Option<String> {
        self.try_run(sql).unwrap_or_else(|failure| failure.raise())
    }

    /// The value of an expression, as text.
    pub fn value(&self, expression: &str) -> Option<String> {
        self.run(&select(expression))
    }

    pub fn number(&self, expression: &str) -> Option<i64> {
        self.value(expression).and_then(|text| text.parse().ok())
    }

    pub fn holds(&self, condition: &str) -> bool {
        self.value(condition).is_some_and(|text| text == "true")
    }

    pub fn rows<T>(&self, query: &str, read: impl FnMut(Row) -> T) -> Vec<T> {
        let json = self.value(&format!("SELECT json_agg(r) FROM ({query}) AS r"));
        let parse = |json: String| serde_json::from_str(&json).expect("json_agg makes an array");
        let rows: Vec<Value> = json.map(parse).unwrap_or_default();
        rows.iter().map(Row).map(read).collect()
    }

    /// The column named `item`.
    pub fn items(&self, query: &str) -> Vec<String> {
        self.rows(query, |row| row.text("item"))
    }
}

fn select(expression: &str) -> String {
    format!("SELECT ({expression})::text")
}

/// The value of each node's expression. They are worked out at the same time.
pub fn in_parallel(jobs: &[(&Node, String)]) -> Vec<Option<String>> {
    for (node, expression) in jobs {
        if let Node::Linked(link) = node {
            link.send(&select(expression)).unwrap_or_else(|failure| failure.raise());
        }
    }
    let finish = |(node, expression): &(&Node, String)| match node {
        Node::Here => node.value(expression),
        Node::Linked(link) => link.receive().unwrap_or_else(|failure| failure.raise()),
    };
    jobs.iter().map(finish).collect()
}

#[derive(Clone, Copy)]
pub struct Row<'a>(&'a Value);

impl Row<'_> {
    pub fn nullable(self, column: &str) -> Option<String> {
        self.0[column].as_str().map(Into::into)
    }

    pub fn text(self, column: &str) -> String {
        self.nullable(column).unwrap_or_default()
    }

    pub fn number(self, column: &str) -> i64 {
        self.0[column].as_i64().unwrap_or_default()
    }

    pub fn flag(self, column: &str) -> bool {
        self.0[column] == true
    }
}
