//! What goes into a statement and comes out of it, here or on another server.

use shardid_core::id::Shard;
use shardid_core::server::ServerName;

use crate::text;

/// Text in the database's encoding, which need not have an equivalent in Unicode.
pub type Bytes = Vec<u8>;

#[derive(Clone)]
pub enum Value {
    /// As a parameter, it is of type `text`.
    Null,
    Bool(bool),
    Int(i64),
    Ints(Vec<i64>),
    Text(Bytes),
}

impl Value {
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Bool(_) => "boolean",
            Self::Int(_) => "bigint",
            Self::Ints(_) => "bigint[]",
            Self::Text(_) | Self::Null => "text",
        }
    }

    /// The value written as SQL.
    pub fn literal(&self) -> Bytes {
        match self {
            Self::Null => "NULL".into(),
            Self::Bool(truth) => truth.to_string().into(),
            Self::Int(number) => number.to_string().into(),
            Self::Ints(numbers) => {
                let numbers: Vec<String> = numbers.iter().map(i64::to_string).collect();
                format!("'{{{}}}'", numbers.join(",")).into()
            }
            Self::Text(bytes) => text::quote_bytes(bytes),
        }
    }
}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        Self::Bool(truth)
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl From<Shard> for Value {
    fn from(shard: Shard) -> Self {
        Self::Int(shard.number().into())
    }
}

impl From<&[Shard]> for Value {
    fn from(shards: &[Shard]) -> Self {
        Self::Ints(shards.iter().map(|shard| shard.number().into()).collect())
    }
}

impl From<&[i64]> for Value {
    fn from(numbers: &[i64]) -> Self {
        Self::Ints(numbers.into())
    }
}

impl From<&str> for Value {
    fn from(string: &str) -> Self {
        Self::Text(text::encode(string))
    }
}

impl From<&String> for Value {
    fn from(string: &String) -> Self {
        string.as_str().into()
    }
}

impl From<&ServerName> for Value {
    fn from(server: &ServerName) -> Self {
        server.as_str().into()
    }
}

impl From<Option<&[u8]>> for Value {
    fn from(bytes: Option<&[u8]>) -> Self {
        bytes.map_or(Self::Null, |bytes| Self::Text(bytes.into()))
    }
}
