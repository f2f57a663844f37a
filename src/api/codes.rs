use pgrx::PgSqlErrorCode::ERRCODE_INVALID_TEXT_REPRESENTATION;
use pgrx::prelude::*;
use shardid_core::code::{self, Malformed};
use shardid_pg::error::Error;

use super::arguments::text;
use crate::codes;

#[pg_extern(sql = false)]
fn create_public_id_key() {
    codes::create(None);
}

#[pg_extern(sql = false)]
fn copy_public_id_key(key: Option<&[u8]>) {
    codes::create(Some(&text(key, "key")));
}

#[pg_extern(sql = false)]
fn public_id(id: i64) -> String {
    codes::get().encode(id)
}

#[pg_extern(sql = false)]
fn from_public_id(code: &[u8]) -> i64 {
    codes::get().decode(code).unwrap_or_else(|fault| {
        malformed("public code", code, fault, "A public code is 11 ASCII letters and digits.")
    })
}

#[pg_extern(sql = false)]
fn to_shortcode(id: i64) -> String {
    code::to_shortcode(id)
}

#[pg_extern(sql = false)]
fn from_shortcode(code: &[u8]) -> i64 {
    code::from_shortcode(code).unwrap_or_else(|fault| {
        let form = "A shortcode is 1 to 11 ASCII letters, digits, hyphens and underscores.";
        malformed("shortcode", code, fault, form)
    })
}

#[pg_extern(sql = false)]
fn scatter(id: i64) -> i64 {
    shardid_core::scatter::scatter(id)
}

#[pg_extern(sql = false)]
fn gather(key: i64) -> i64 {
    shardid_core::scatter::gather(key)
}

/// Codes come from URLs, so the message shows only a short, escaped part.
#[cold]
fn malformed(kind: &str, code: &[u8], fault: Malformed, form: &str) -> ! {
    let (shown, rest) = code.split_at(code.len().min(40));
    let ellipsis = if rest.is_empty() { "" } else { "..." };
    Error::new(
        ERRCODE_INVALID_TEXT_REPRESENTATION,
        format!("invalid {kind}: \"{}{ellipsis}\"", shown.escape_ascii()),
    )
    .detail(match fault {
        Malformed::Length => "It has the wrong length.",
        Malformed::Character => "It has a character outside the alphabet.",
        Malformed::Overflow => "It does not fit 64 bits.",
    })
    .hint(form)
    .raise()
}
