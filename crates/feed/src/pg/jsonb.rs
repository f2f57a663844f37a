//! `jsonb` goes by way of its text, which keeps every digit of a number, as `serde_json` would not.

use std::ffi::CString;

use pgrx::{AnyElement, FromDatum, direct_function_call_as_datum, pg_sys};
use shardid_pg::datum::to_value;
use shardid_pg::value::{Bytes, Value};

pub fn to_text(jsonb: AnyElement) -> Bytes {
    // SAFETY: an AnyElement knows its type.
    match unsafe { to_value(jsonb.datum(), false, jsonb.oid()) } {
        Value::Text(text) => text,
        _ => unreachable!("the argument is declared as jsonb"),
    }
}

/// The result lives in the current memory context.
pub fn from_text(text: Bytes) -> Option<AnyElement> {
    let text = CString::new(text).expect("text has no NUL");
    // SAFETY: the input function takes a string, which outlives the call, and returns a jsonb.
    unsafe {
        let datum = direct_function_call_as_datum(pg_sys::jsonb_in, &[Some(text.as_ptr().into())])?;
        AnyElement::from_polymorphic_datum(datum, false, pg_sys::JSONBOID)
    }
}
