//! Rows as Rust types. A column that is missing, null or of another type is an error, never a default.

use shardid_core::id::Shard;
use shardid_core::server::ServerName;
use shardid_core::state::ShardState;

use crate::error::{Error, WRONG_STATE};
use crate::text;
use crate::value::{Bytes, Value};

/// A column.
pub trait FromValue: Sized {
    const SQL_TYPE: &str;

    fn from_value(value: Value) -> Option<Self>;
}

macro_rules! from_value {
    ($($type:ty, $sql_type:literal, $pattern:pat => $result:expr;)*) => {$(
        impl FromValue for $type {
            const SQL_TYPE: &str = $sql_type;

            fn from_value(value: Value) -> Option<Self> {
                match value {
                    $pattern => $result,
                    _ => None,
                }
            }
        }
    )*};
}

from_value! {
    bool, "boolean", Value::Bool(truth) => Some(truth);
    i64, "bigint", Value::Int(number) => Some(number);
    i32, "bigint", Value::Int(number) => number.try_into().ok();
    usize, "bigint", Value::Int(number) => number.try_into().ok();
    Shard, "bigint", Value::Int(number) => Shard::new(number);
    Vec<i64>, "bigint[]", Value::Ints(numbers) => Some(numbers);
    Vec<Shard>, "bigint[]", Value::Ints(numbers) => numbers.into_iter().map(Shard::new).collect();
    Bytes, "text", Value::Text(bytes) => Some(bytes);
    String, "text", Value::Text(bytes) => Some(text::decode(&bytes).into_owned());
    ServerName, "text", Value::Text(bytes) => Some(ServerName::new(text::decode(&bytes)));
    ShardState, "text", Value::Text(bytes) => ShardState::parse(&text::decode(&bytes));
}

/// A column whose value does not matter, such as `void` or a command's status.
impl FromValue for () {
    const SQL_TYPE: &str = "text";

    fn from_value(_: Value) -> Option<Self> {
        Some(())
    }
}

impl<T: FromValue> FromValue for Option<T> {
    const SQL_TYPE: &str = T::SQL_TYPE;

    fn from_value(value: Value) -> Option<Self> {
        match value {
            Value::Null => Some(None),
            value => T::from_value(value).map(Some),
        }
    }
}

/// One column, or a tuple of them.
pub trait FromRow: Sized {
    const SQL_TYPES: &[&str];

    fn from_row(row: Vec<Value>) -> Option<Self>;

    fn read(row: Vec<Value>) -> Self {
        Self::from_row(row).unwrap_or_else(|| {
            Error::new(WRONG_STATE, "a query returned a row that is not valid")
                .detail(format!("It should have valid values of: {}.", Self::SQL_TYPES.join(", ")))
                .hint("Check whether one of the extension's tables was altered or edited by hand.")
                .raise()
        })
    }
}

impl<T: FromValue> FromRow for T {
    const SQL_TYPES: &[&str] = &[T::SQL_TYPE];

    fn from_row(row: Vec<Value>) -> Option<Self> {
        let [value] = row.try_into().ok()?;
        T::from_value(value)
    }
}

macro_rules! tuples {
    ($(($($type:ident)*))*) => {$(
        impl<$($type: FromValue),*> FromRow for ($($type,)*) {
            const SQL_TYPES: &[&str] = &[$($type::SQL_TYPE),*];

            fn from_row(row: Vec<Value>) -> Option<Self> {
                let mut values = row.into_iter();
                let tuple = ($($type::from_value(values.next()?)?,)*);
                values.next().is_none().then_some(tuple)
            }
        }
    )*};
}

tuples! { (A B) (A B C) (A B C D) (A B C D E) (A B C D E F) (A B C D E F G) }

/// The row of a query that always has one.
pub fn only<R>(mut rows: Vec<R>) -> R {
    rows.pop().filter(|_| rows.is_empty()).unwrap_or_else(|| {
        Error::new(WRONG_STATE, "a query that should return one row did not").raise()
    })
}
