use pgrx::PgSqlErrorCode::ERRCODE_STRING_DATA_RIGHT_TRUNCATION;
use shardid_pg::error::{Error, OUT_OF_RANGE, required};

const MAX_TEXT_BYTES: usize = 64 * 1024;
const MAX_PAGE: i64 = 200;
const DEFAULT_PAGE: i64 = 20;

pub fn bounded<'a>(text: &'a [u8], name: &str) -> &'a [u8] {
    if text.len() > MAX_TEXT_BYTES {
        let message = format!("{name} has {} bytes, over the limit of 64 kB", text.len());
        Error::new(ERRCODE_STRING_DATA_RIGHT_TRUNCATION, message)
            .hint("Keep large content elsewhere, and refer to it in media.")
            .raise();
    }
    text
}

pub fn body(text: Option<&[u8]>) -> &[u8] {
    bounded(required(text, "body"), "body")
}

pub fn page_size(size: Option<i64>) -> usize {
    let size = size.unwrap_or(DEFAULT_PAGE);
    if !(1..=MAX_PAGE).contains(&size) {
        Error::new(OUT_OF_RANGE, format!("page size {size} is out of range"))
            .hint(format!("A page has 1 to {MAX_PAGE} rows."))
            .raise();
    }
    size as usize
}
