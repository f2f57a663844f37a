//! The `shardid_feed.*` settings. None can make a timeline wrong, so sessions may disagree on them.

use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting};

static CELEBRITY_THRESHOLD: GucSetting<i32> = GucSetting::<i32>::new(10_000);
static INBOX_SIZE: GucSetting<i32> = GucSetting::<i32>::new(1000);
static INBOX_EXPIRY_S: GucSetting<i32> = GucSetting::<i32>::new(7 * 24 * 3600);
static BATCH_SIZE: GucSetting<i32> = GucSetting::<i32>::new(5000);

pub fn define() {
    let plain = GucFlags::default;
    for (name, meaning, setting, range, flags) in [
        (
            c"shardid_feed.celebrity_threshold",
            c"The posts of an author with more followers are merged in at read time.",
            &CELEBRITY_THRESHOLD,
            0..=i32::MAX,
            plain(),
        ),
        (
            c"shardid_feed.inbox_size",
            c"How many post IDs an inbox keeps, and how many posts are ranked.",
            &INBOX_SIZE,
            1..=100_000,
            plain(),
        ),
        (
            c"shardid_feed.inbox_expiry",
            c"How long an unread inbox is kept.",
            &INBOX_EXPIRY_S,
            0..=i32::MAX,
            GucFlags::UNIT_S,
        ),
        (
            c"shardid_feed.batch_size",
            c"To how many followers a worker delivers before it records its progress.",
            &BATCH_SIZE,
            1..=1_000_000,
            plain(),
        ),
    ] {
        let (min, max) = range.into_inner();
        GucRegistry::define_int_guc(
            name,
            meaning,
            c"",
            setting,
            min,
            max,
            GucContext::Suset,
            flags,
        );
    }
    shardid_pg::settings::reserve_prefix(c"shardid_feed");
}

pub fn celebrity_threshold() -> i64 {
    CELEBRITY_THRESHOLD.get().into()
}

pub fn inbox_size() -> i64 {
    INBOX_SIZE.get().into()
}

pub fn inbox_expiry_s() -> i64 {
    INBOX_EXPIRY_S.get().into()
}

pub fn batch_size() -> i64 {
    BATCH_SIZE.get().into()
}
