//! The secret behind public codes. It is read like a catalog, without the caller's
//! privileges, so everyone can use it and few can see it.

use std::cell::RefCell;
use std::ffi::CStr;
use std::rc::Rc;

use shardid_core::code::Key;
use shardid_pg::error::{Error, INVALID_ARGUMENT, WRONG_STATE};
use shardid_pg::{BackendLocal, context, spi};

use crate::catalog::{self, citus, citus_key};
use crate::pg::invalidation::{self, Generation};
use crate::pg::relation::{self, Lock};
use crate::pg::scan;
use crate::rights;

const KEY: &CStr = c"public_id_key";

type Cached = Option<(Generation, Rc<Key>)>;

static CACHED: BackendLocal<RefCell<Cached>> = BackendLocal::new(RefCell::new(None));

/// Cached until the table's trigger announces a change.
pub fn get() -> Rc<Key> {
    let generation = invalidation::generation();
    if let Some((_, key)) = CACHED.borrow().as_ref().filter(|(read_in, _)| *read_in == generation) {
        return key.clone();
    }
    let key = Rc::new(stored().and_then(|hex| Key::from_hex(&hex)).unwrap_or_else(|| {
        Error::new(WRONG_STATE, "this database has no key for public codes")
            .hint("Create it once: SELECT shardid.create_public_id_key();")
            .raise()
    }));
    CACHED.replace(Some((generation, key.clone())));
    key
}

pub fn has_key() -> bool {
    stored().is_some()
}

fn stored() -> Option<String> {
    if let Some(published) = citus::published() {
        return citus_key::read(&published);
    }
    scan::all(catalog::table(KEY), |row| row.text("key")).pop()
}

/// Stores `given`, or a random key. No message may show either.
pub fn create(given: Option<&str>) {
    rights::require_administrator("create the key for public codes");
    context::require_writable(c"create_public_id_key()");
    let given = given.map(str::to_ascii_lowercase);
    if given.as_ref().is_some_and(|hex| Key::from_hex(hex).is_none()) {
        Error::new(INVALID_ARGUMENT, "the key must be 32 hexadecimal digits")
            .hint("In the database that has it, run: SELECT key FROM shardid.public_id_key;")
            .raise();
    }
    relation::lock(catalog::table(KEY), Lock::ShareRowExclusive);
    match stored() {
        // A UUID has only 122 bits from the server's strong random source, so this takes two.
        None => spi::run(
            "INSERT INTO shardid.public_id_key (key) VALUES (coalesce($1, left(encode(
                 sha256(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())), 'hex'), 32)))",
            &[given.into()],
        ),
        same if same == given => {}
        Some(_) => Error::new(WRONG_STATE, "this database already has a key for public codes")
            .detail("With another key, every code given out would decode to another ID.")
            .raise(),
    }
}
