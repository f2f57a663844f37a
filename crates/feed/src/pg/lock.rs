//! The locks with which workers take turns.
//!
//! Any role can take an advisory lock, and so could stop delivery. These are on parts of an
//! extension, which has none, so no SQL can name them. `pg_locks` shows them as type `object`.

use std::hash::{DefaultHasher, Hash, Hasher};

use pgrx::pg_sys::{self, LOCKMODE, LOCKTAG, LockAcquireResult};

use super::process;

const SHARED: LOCKMODE = pg_sys::ShareLock as LOCKMODE;
const EXCLUSIVE: LOCKMODE = pg_sys::ExclusiveLock as LOCKMODE;

/// Two that hash alike only take turns needlessly.
#[derive(Hash)]
pub enum Lock {
    Queue,
    Event(i64),
    Follow { follower: i64, followee: i64 },
}

impl Lock {
    /// Waits for it, and holds it until the transaction ends.
    pub fn take(self) {
        // SAFETY: the tag is copied.
        unsafe { pg_sys::LockAcquire(&self.tag(), EXCLUSIVE, false, false) };
    }

    pub fn try_hold(self) -> Option<Held> {
        Held::try_new(self.tag(), EXCLUSIVE)
    }

    pub fn try_share(self) -> Option<Held> {
        Held::try_new(self.tag(), SHARED)
    }

    fn tag(&self) -> LOCKTAG {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        LOCKTAG {
            locktag_field1: process::database().to_u32(),
            locktag_field2: pg_sys::ExtensionRelationId.to_u32(),
            locktag_field3: hasher.finish() as u32,
            locktag_field4: match self {
                Self::Queue => 1,
                Self::Event(_) => 2,
                Self::Follow { .. } => 3,
            },
            locktag_type: pg_sys::LockTagType::LOCKTAG_OBJECT as u8,
            locktag_lockmethodid: pg_sys::DEFAULT_LOCKMETHOD as u8,
        }
    }
}

/// A lock that outlasts commits. Keep it outside any subtransaction: an error that unwinds past it
/// must abort the whole transaction, which releases it.
pub struct Held(LOCKTAG, LOCKMODE);

impl Held {
    fn try_new(tag: LOCKTAG, mode: LOCKMODE) -> Option<Self> {
        // SAFETY: the tag is copied.
        let outcome = unsafe { pg_sys::LockAcquire(&tag, mode, true, true) };
        (outcome != LockAcquireResult::LOCKACQUIRE_NOT_AVAIL).then(|| Self(tag, mode))
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // A commit that failed has already aborted.
        if !std::thread::panicking() {
            // SAFETY: this session holds the lock.
            unsafe { pg_sys::LockRelease(&self.0, self.1, true) };
        }
    }
}
