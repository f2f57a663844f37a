//! What applications must do about an adoption, said before anything is locked.

use shardid_pg::text;

use super::key::Key;
use super::plan::NarrowColumn;

pub fn give(key: &Key, narrow: &[NarrowColumn]) {
    let say = |advice: String| pgrx::notice!("{}", text::for_message(advice));
    let name = key.name();
    if !narrow.is_empty() {
        say(format!(
            "statements prepared before {name} becomes bigint will fail if they return a widened column \
             or take one as a parameter: reconnect the clients afterwards"
        ));
        say("a table cannot be read or written while it is rewritten: \
             to avoid that, first widen it online, as the manual's page on adopting shows"
            .into());
    }
    for old in key.old_sequences() {
        let sequence = &old.name;
        let nextval = if old.is_identity { "will fail" } else { "will still get small keys" };
        say(format!(
            "clients must leave {name} to its default, and read it with RETURNING or lastval(): \
             those that call nextval('{sequence}') {nextval}, and currval will not give the new ID"
        ));
        if let Some(users) = old.other_users(key.table.oid) {
            say(format!(
                "{sequence} also serves {users}: after an insert there, its currval is that row's key, \
                 whatever is inserted into {} since",
                key.table.name
            ));
        }
    }
}
