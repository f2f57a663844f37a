//! Between the server's datums and our values.
//!
//! `jsonb` goes by way of its text, which keeps every digit of a number, as `serde_json` would not.

use std::ffi::{CStr, CString};

use pgrx::pg_sys::{self, Datum, Oid};
use pgrx::{AnyElement, Array, FromDatum, IntoDatum, direct_function_call_as_datum};

use crate::value::{Text, Value};

pub(super) fn type_of(value: &Value) -> Oid {
    match value {
        Value::Bool(_) => pg_sys::BOOLOID,
        Value::Int(_) => pg_sys::INT8OID,
        Value::Ints(_) => pg_sys::INT8ARRAYOID,
        Value::Text(_) | Value::Null => pg_sys::TEXTOID,
    }
}

pub(super) fn from_value(value: &Value) -> Option<Datum> {
    match value {
        Value::Null => None,
        Value::Bool(truth) => truth.into_datum(),
        Value::Int(number) => number.into_datum(),
        Value::Ints(numbers) => numbers.clone().into_datum(),
        // A text is laid out as a bytea is.
        Value::Text(text) => text.as_slice().into_datum(),
    }
}

/// A datum of any other type comes out as null.
///
/// # Safety
/// The datum is live, and of type `oid`.
pub(super) unsafe fn to_value(datum: Datum, null: bool, oid: Oid) -> Value {
    // SAFETY: the caller's promise. The output function of jsonb returns a string.
    let value = unsafe {
        match oid {
            pg_sys::BOOLOID => bool::from_datum(datum, null).map(Value::Bool),
            pg_sys::INT8OID => i64::from_datum(datum, null).map(Value::Int),
            pg_sys::INT8ARRAYOID => Array::<i64>::from_datum(datum, null)
                .and_then(|numbers| numbers.as_slice().ok().map(Value::from)),
            pg_sys::TEXTOID => Vec::<u8>::from_datum(datum, null).map(Value::Text),
            pg_sys::JSONBOID if !null => {
                direct_function_call_as_datum(pg_sys::jsonb_out, &[Some(datum)])
                    .map(|text| Value::Text(CStr::from_ptr(text.cast_mut_ptr()).to_bytes().into()))
            }
            _ => None,
        }
    };
    value.unwrap_or(Value::Null)
}

pub fn jsonb_to_text(jsonb: AnyElement) -> Text {
    // SAFETY: an AnyElement knows its type.
    match unsafe { to_value(jsonb.datum(), false, jsonb.oid()) } {
        Value::Text(text) => text,
        _ => unreachable!("the argument is declared as jsonb"),
    }
}

/// The result lives in the current memory context.
pub fn jsonb_from_text(text: Text) -> Option<AnyElement> {
    let text = CString::new(text).expect("text has no NUL");
    // SAFETY: the input function takes a string, which outlives the call, and returns a jsonb.
    unsafe {
        let datum = direct_function_call_as_datum(pg_sys::jsonb_in, &[Some(text.as_ptr().into())])?;
        AnyElement::from_polymorphic_datum(datum, false, pg_sys::JSONBOID)
    }
}
