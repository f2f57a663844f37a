//! `jsonb` goes by way of its text, which keeps every digit of a number, as `serde_json` would not.

use std::ffi::CString;

use pgrx::{AnyElement, FromDatum, direct_function_call_as_datum, pg_sys};
use shardid_pg::value::Bytes;

/// The result lives in the current memory context.
pub fn from_text(text: Bytes) -> Option<AnyElement> {
    let text = CString::new(text).expect("text has no NUL");
    // SAFETY: the input function takes a string, which outlives the call, and returns a jsonb.
    unsafe {
        let datum = direct_function_call_as_datum(pg_sys::jsonb_in, &[Some(text.as_ptr().into())])?;
        AnyElement::from_polymorphic_datum(datum, false, pg_sys::JSONBOID)
    }
}
