use pgrx::AnyElement;
use pgrx::PgSqlErrorCode::ERRCODE_STRING_DATA_RIGHT_TRUNCATION;
use shardid_pg::error::{Error, INVALID_ARGUMENT, OUT_OF_RANGE, required};
use shardid_pg::text;
use shardid_pg::value::Bytes;

use crate::cursor::{self, Cursor};
use crate::ids::UserId;
use crate::pg::argument;

const MAX_CONTENT_BYTES: usize = 64 * 1024;
const MAX_WORD_BYTES: usize = 255;
const MAX_PAGE: i64 = 200;
const DEFAULT_PAGE: i64 = 20;

pub fn body(text: Option<AnyElement>) -> Bytes {
    argument::text(required(text, "body"), MAX_CONTENT_BYTES)
        .unwrap_or_else(|size| too_large(&format!("body has {size} bytes,")))
}

pub fn media(jsonb: AnyElement) -> Bytes {
    argument::jsonb(jsonb, MAX_CONTENT_BYTES).unwrap_or_else(|| too_large("the text of media is"))
}

fn too_large(subject: &str) -> ! {
    Error::new(ERRCODE_STRING_DATA_RIGHT_TRUNCATION, format!("{subject} over the limit of 64 kB"))
        .hint("Keep large content elsewhere, and refer to it in media.")
        .raise()
}

pub fn cursor(text: AnyElement, user: UserId) -> Cursor {
    let text = argument::text(text, cursor::MAX_BYTES)
        .unwrap_or_else(|size| cursor::refuse(&format!("of {size} bytes is too long")));
    Cursor::parse(&String::from_utf8_lossy(&text), user)
}

pub fn word(word: Option<AnyElement>, name: &str) -> String {
    let word = argument::text(required(word, name), MAX_WORD_BYTES).unwrap_or_else(|size| {
        Error::new(INVALID_ARGUMENT, format!("{name} is {size} bytes long"))
            .hint(format!("Use at most {MAX_WORD_BYTES}."))
            .raise()
    });
    text::decode(&word).into_owned()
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
