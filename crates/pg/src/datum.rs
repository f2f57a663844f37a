//! Between the server's datums and our values.

use std::ffi::CStr;

use pgrx::PgSqlErrorCode::{ERRCODE_DATATYPE_MISMATCH, ERRCODE_PROGRAM_LIMIT_EXCEEDED};
use pgrx::pg_sys::{self, Datum, Oid};
use pgrx::{Array, FromDatum, IntoDatum, direct_function_call_as_datum};

use crate::error::Error;
use crate::value::Value;

pub(crate) fn type_of(value: &Value) -> Oid {
    match value {
        Value::Bool(_) => pg_sys::BOOLOID,
        Value::Int(_) => pg_sys::INT8OID,
        Value::Ints(_) => pg_sys::INT8ARRAYOID,
        Value::Text(_) | Value::Null => pg_sys::TEXTOID,
    }
}

pub(crate) fn from_value(value: &Value) -> Option<Datum> {
    match value {
        Value::Null => None,
        Value::Bool(truth) => truth.into_datum(),
        Value::Int(number) => number.into_datum(),
        Value::Ints(numbers) => numbers.clone().into_datum(),
        // A text is laid out as a bytea is.
        Value::Text(bytes) => bytes.as_slice().into_datum(),
    }
}

/// The bytes that a value has once it is fetched and decompressed, found without doing either.
///
/// # Safety
/// The datum is live, and of a type whose length varies.
pub unsafe fn expanded_size(datum: Datum) -> usize {
    // SAFETY: the caller's promise.
    unsafe { pg_sys::toast_raw_datum_size(datum) - pg_sys::VARHDRSZ }
}

/// For an argument that Rust is about to copy: a failed allocation there restarts the server.
///
/// # Safety
/// As for `expanded_size`.
pub(crate) unsafe fn require_at_most(datum: Datum, megabytes: usize, what: &str) {
    // SAFETY: the caller's promise.
    let size = unsafe { expanded_size(datum) };
    if size > megabytes << 20 {
        Error::new(ERRCODE_PROGRAM_LIMIT_EXCEEDED, format!("{what} has {size} bytes"))
            .hint(format!("Use at most {megabytes} MB."))
            .raise();
    }
}

/// A `jsonb` comes out as its text, which keeps every digit of a number.
///
/// # Safety
/// The datum is live, and of type `oid`.
pub unsafe fn to_value(datum: Datum, is_null: bool, oid: Oid) -> Value {
    if is_null || oid == pg_sys::VOIDOID {
        return Value::Null;
    }
    // SAFETY: the caller's promise. A name ends with a NUL, as does what `jsonb_out` returns.
    let value = unsafe {
        let string = |it: Datum| Value::Text(CStr::from_ptr(it.cast_mut_ptr()).to_bytes().into());
        match oid {
            pg_sys::BOOLOID => bool::from_datum(datum, false).map(Value::Bool),
            pg_sys::INT4OID => i32::from_datum(datum, false).map(|it| Value::Int(it.into())),
            pg_sys::INT8OID => i64::from_datum(datum, false).map(Value::Int),
            pg_sys::INT8ARRAYOID => Array::<i64>::from_datum(datum, false)
                .and_then(|numbers| numbers.as_slice().ok().map(Value::from)),
            pg_sys::TEXTOID => Vec::<u8>::from_datum(datum, false).map(Value::Text),
            pg_sys::NAMEOID => Some(string(datum)),
            pg_sys::JSONBOID => {
                direct_function_call_as_datum(pg_sys::jsonb_out, &[Some(datum)]).map(string)
            }
            _ => None,
        }
    };
    value.unwrap_or_else(|| {
        let message = format!("cannot read a value of the type with OID {}", oid.to_u32());
        Error::new(ERRCODE_DATATYPE_MISMATCH, message).raise()
    })
}
