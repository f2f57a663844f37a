//! Between the database's encoding and Rust's UTF-8. pgrx converts nothing, and panics on
//! text of another encoding unless it is ASCII.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char, c_int};

use pgrx::datum::DatumWithOid;
use pgrx::pg_sys::{self, Datum, Oid};
use pgrx::{FromDatum, IntoDatum};

const UTF8: c_int = pg_sys::pg_enc::PG_UTF8 as c_int;

fn is_utf8_database() -> bool {
    // SAFETY: no precondition.
    unsafe { pg_sys::GetDatabaseEncoding() == UTF8 }
}

/// Text of the database, or an error if it has no equivalent in Unicode.
#[inline]
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    if bytes.is_ascii() || is_utf8_database() {
        return String::from_utf8_lossy(bytes);
    }
    String::from_utf8_lossy(&convert(bytes, pg_sys::pg_server_to_any)).into_owned().into()
}

/// # Safety
/// `text` points to a NUL-terminated string.
pub unsafe fn decode_c(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    decode(unsafe { CStr::from_ptr(text) }.to_bytes()).into_owned()
}

/// The bytes of this text in the database's encoding.
pub fn encode(text: impl AsRef<[u8]>) -> Vec<u8> {
    let bytes = text.as_ref();
    if bytes.is_ascii() || is_utf8_database() {
        return bytes.into();
    }
    convert(bytes, pg_sys::pg_any_to_server)
}

pub fn encode_c(text: &str) -> CString {
    CString::new(encode(text)).expect("text has no NUL")
}

fn convert(
    bytes: &[u8],
    direction: unsafe fn(*const c_char, c_int, c_int) -> *mut c_char,
) -> Vec<u8> {
    let text = CString::new(bytes).expect("text has no NUL");
    // SAFETY: either direction returns its argument or a new string, or raises an error.
    unsafe { CStr::from_ptr(direction(text.as_ptr(), bytes.len() as c_int, UTF8)) }
        .to_bytes()
        .into()
}

/// Text of the database as an SQL literal, which means the same under any `standard_conforming_strings`.
pub(crate) fn quote_bytes(bytes: &[u8]) -> Vec<u8> {
    let text = CString::new(bytes).expect("text has no NUL");
    // SAFETY: the result is a new string, which is copied before it is freed.
    unsafe {
        let quoted = pg_sys::quote_literal_cstr(text.as_ptr());
        let copy = CStr::from_ptr(quoted).to_bytes().into();
        pg_sys::pfree(quoted.cast());
        copy
    }
}

/// The same parameter, in the database's encoding if it was made from a Rust string.
pub(crate) fn encode_parameter<'a>(parameter: &DatumWithOid<'a>) -> DatumWithOid<'a> {
    let oid = parameter.oid();
    // SAFETY: a datum has the type that it is labelled with, and `text` is laid out as `bytea`.
    unsafe {
        match parameter.datum() {
            Some(datum) if oid == pg_sys::TEXTOID => DatumWithOid::new(
                <&[u8]>::from_datum(datum.sans_lifetime(), false).map(encode),
                oid,
            ),
            datum => DatumWithOid::new_from_datum(datum, oid),
        }
    }
}

/// pgrx passes every message through a Rust string, so only ASCII reaches other encodings intact.
pub fn for_message(message: String) -> String {
    if message.is_ascii() || is_utf8_database() {
        return message;
    }
    let spell = |it: char| if it.is_ascii() { it.into() } else { it.escape_unicode().to_string() };
    message.chars().map(spell).collect()
}

/// A `text` value of any encoding.
pub struct Text(pub String);

impl FromDatum for Text {
    unsafe fn from_polymorphic_datum(datum: Datum, is_null: bool, _: Oid) -> Option<Self> {
        // SAFETY: the caller promises a `text`, which is laid out as `bytea`.
        unsafe { <&[u8]>::from_datum(datum, is_null) }.map(|bytes| Self(decode(bytes).into_owned()))
    }
}

impl IntoDatum for Text {
    fn into_datum(self) -> Option<Datum> {
        encode(self.0).into_datum()
    }

    fn type_oid() -> Oid {
        pg_sys::TEXTOID
    }
}
