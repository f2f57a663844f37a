//! Copying an argument only if it is small: a failed allocation in Rust restarts the server.

use std::ffi::CStr;

use pgrx::pg_sys::{self, JsonbIteratorToken, jbvType};
use pgrx::{AnyElement, direct_function_call};
use shardid_pg::datum;
use shardid_pg::value::{Bytes, Value};

/// No `jsonb` is stored in more than this many times the bytes of its text, header aside.
const JSONB_OVERHEAD: usize = 8;

/// The text of a `text`, or else its size if that is over `limit`.
pub fn text(text: AnyElement, limit: usize) -> Result<Bytes, usize> {
    assert_eq!(text.oid(), pg_sys::TEXTOID);
    // SAFETY: the length of a text varies.
    let size = unsafe { datum::expanded_size(text.datum()) };
    if size <= limit { Ok(copy(text)) } else { Err(size) }
}

/// The text of a `jsonb`, unless it would have more than `limit` bytes.
pub fn jsonb(jsonb: AnyElement, limit: usize) -> Option<Bytes> {
    assert_eq!(jsonb.oid(), pg_sys::JSONBOID);
    // SAFETY: it is a jsonb, whose length varies.
    let may_fit = unsafe {
        datum::expanded_size(jsonb.datum()) <= limit * JSONB_OVERHEAD
            && numbers_fit(jsonb.datum(), limit)
    };
    may_fit.then(|| copy(jsonb)).filter(|text| text.len() <= limit)
}

/// Only a number's text can be far longer than what is stored: `1e131071` is written out in full.
///
/// # Safety
/// The datum is a live `jsonb`.
unsafe fn numbers_fit(jsonb: pg_sys::Datum, limit: usize) -> bool {
    let (mut value, mut size) = (pg_sys::JsonbValue::default(), 0);
    // SAFETY: the iterator reads a whole jsonb, and fills in `value` for these two tokens.
    unsafe {
        let whole = pg_sys::pg_detoast_datum(jsonb.cast_mut_ptr()).cast::<pg_sys::Jsonb>();
        let mut iterator = pg_sys::JsonbIteratorInit(&raw mut (*whole).root);
        while size <= limit {
            match pg_sys::JsonbIteratorNext(&mut iterator, &mut value, false) {
                JsonbIteratorToken::WJB_DONE => return true,
                JsonbIteratorToken::WJB_VALUE | JsonbIteratorToken::WJB_ELEM
                    if value.type_ == jbvType::jbvNumeric =>
                {
                    let number = [Some(value.val.numeric.into())];
                    let digits = direct_function_call::<&CStr>(pg_sys::numeric_out, &number);
                    size += digits.map_or(0, CStr::count_bytes);
                }
                _ => {}
            }
        }
    }
    false
}

fn copy(argument: AnyElement) -> Bytes {
    // SAFETY: an AnyElement knows its type.
    match unsafe { datum::to_value(argument.datum(), false, argument.oid()) } {
        Value::Text(text) => text,
        _ => unreachable!("the type was checked"),
    }
}
