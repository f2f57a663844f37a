//! A sequence's one page: pinning it, locking it, and writing it as `nextval` does.

use std::cell::Cell;
use std::ffi::c_int;

use pgrx::pg_sys::{self, Buffer, ForkNumber, Oid, XLogRecPtr};
use shardid_pg::BackendLocal;

use super::transaction;
use super::versions::File;

pub const NO_BUFFER: Buffer = pg_sys::InvalidBuffer as Buffer;

// From commands/sequence.c and its header.
const SEQ_MAGIC: u32 = 0x1717;
const XLOG_SEQ_LOG: u8 = 0x00;

/// `FormData_pg_sequence_data`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct State {
    pub last_value: i64,
    /// How many values after `last_value` the WAL already covers.
    pub log_cnt: i64,
    pub is_called: bool,
}

// Declared again to skip pgrx's guard, which costs more than the calls. Given a pinned
// buffer none of them raises an error, short of holding 200 lightweight locks at once.
unsafe extern "C" {
    fn LockBuffer(buffer: Buffer, mode: c_int);
    fn MarkBufferDirty(buffer: Buffer);
    fn GetRedoRecPtr() -> XLogRecPtr;
}

/// The page last minted from stays pinned until another is needed or the transaction ends,
/// which saves a bulk insert a pin and an unpin for each row. A file is unlinked only after
/// that, unless it is new in this transaction: the pin on such a file must not be kept.
static PINNED: BackendLocal<Cell<(Oid, Buffer)>> =
    BackendLocal::new(Cell::new((Oid::INVALID, NO_BUFFER)));

/// Pins the page of `sequence`, which was last seen in buffer `recent`.
///
/// # Safety
/// `sequence` is a permanent sequence that this transaction has locked, and `file` is its file.
#[inline]
pub unsafe fn pin(sequence: Oid, file: File, recent: Buffer) -> Buffer {
    if PINNED.get() == (sequence, recent) {
        return recent;
    }
    // SAFETY: the caller's promise.
    unsafe { pin_anew(sequence, file, recent) }
}

/// # Safety
/// As for `pin`.
#[inline(never)]
unsafe fn pin_anew(sequence: Oid, file: File, recent: Buffer) -> Buffer {
    unpin();
    // SAFETY: `ReadRecentBuffer` checks that the buffer still holds this page, and the
    // caller's lock lets us open the relation if not.
    let buffer = transaction::owned_by_top(|| unsafe {
        if recent != NO_BUFFER
            && pg_sys::ReadRecentBuffer(file, ForkNumber::MAIN_FORKNUM, 0, recent)
        {
            return recent;
        }
        let relation = pg_sys::relation_open(sequence, pg_sys::NoLock as pg_sys::LOCKMODE);
        let buffer = pg_sys::ReadBuffer(relation, 0);
        pg_sys::relation_close(relation, pg_sys::NoLock as pg_sys::LOCKMODE);
        buffer
    });
    PINNED.set((sequence, buffer));
    buffer
}

#[inline]
pub fn unpin() {
    let (_, buffer) = PINNED.replace((Oid::INVALID, NO_BUFFER));
    if buffer != NO_BUFFER {
        // SAFETY: `pin_anew` pinned it for the top transaction, whose callbacks run before its pins are released.
        transaction::owned_by_top(|| unsafe { pg_sys::ReleaseBuffer(buffer) });
    }
}

/// A page under its exclusive lock. After an error, the abort releases the lock.
#[must_use = "the page must be unlocked"]
pub struct Locked {
    buffer: Buffer,
    header: *mut pg_sys::PageHeaderData,
    tuple: *mut pg_sys::HeapTupleHeaderData,
    tuple_length: u32,
    state: *mut State,
}

impl Locked {
    /// # Safety
    /// `buffer` holds a sequence's page, is not locked by us, and stays pinned until `unlock`.
    #[inline]
    pub unsafe fn new(buffer: Buffer) -> Self {
        // SAFETY: the page is ours to read under the lock. Its special space is its last
        // aligned word, and the magic number there vouches for the one tuple.
        unsafe {
            LockBuffer(buffer, pg_sys::BUFFER_LOCK_EXCLUSIVE as c_int);
            let page = pg_sys::BufferGetPage(buffer);
            let special = page.add(pg_sys::BLCKSZ as usize - pg_sys::MAXALIGN(size_of::<u32>()));
            assert!(
                special.cast::<u32>().read() == SEQ_MAGIC,
                "bad magic number in a sequence's page"
            );
            let header = page.cast::<pg_sys::PageHeaderData>();
            let item = (&raw const (*header).pd_linp).cast::<pg_sys::ItemIdData>().read();
            let tuple = page.add(item.lp_off() as usize).cast::<pg_sys::HeapTupleHeaderData>();
            let state = tuple.byte_add((*tuple).t_hoff.into()).cast();
            Self { buffer, header, tuple, tuple_length: item.lp_len(), state }
        }
    }

    #[inline]
    pub fn state(&self) -> State {
        // SAFETY: the page is locked. Field by field, as the tuple ends before the padding.
        unsafe {
            State {
                last_value: (*self.state).last_value,
                log_cnt: (*self.state).log_cnt,
                is_called: (*self.state).is_called,
            }
        }
    }

    #[inline]
    pub fn lsn(&self) -> XLogRecPtr {
        // SAFETY: the page is locked.
        let lsn = unsafe { (*self.header).pd_lsn };
        u64::from(lsn.xlogid) << 32 | u64::from(lsn.xrecoff)
    }

    /// Marks the page dirty, which must precede any write, and says whether its last WAL
    /// record lies before the redo point, where recovery would not replay it.
    ///
    /// In this order a checkpoint that begins later finds the page dirty and waits for our
    /// lock to write it. In the other, one could slip between the two steps.
    #[inline]
    pub fn dirty_and_check_redo(&mut self) -> bool {
        // SAFETY: the buffer is pinned and exclusively locked.
        let redo = unsafe {
            MarkBufferDirty(self.buffer);
            GetRedoRecPtr()
        };
        self.lsn() <= redo
    }

    #[inline]
    pub fn write(&mut self, last_value: i64, log_cnt: i64) {
        // SAFETY: the page is exclusively locked.
        unsafe {
            (*self.state).last_value = last_value;
            (*self.state).log_cnt = log_cnt;
            (*self.state).is_called = true;
        }
    }

    /// Writes `last_value` to the page, and `reserved` to the WAL in its place.
    ///
    /// # Safety
    /// `file` is this page's file, the page has been marked dirty, and the server is not in recovery.
    #[inline(never)]
    pub unsafe fn write_and_log(&mut self, file: File, last_value: i64, reserved: i64) {
        // SAFETY: this is `nextval`'s record: the file's identity, then the whole tuple, from
        // which redo rebuilds the page. Both stay in place until `XLogInsert` has copied them.
        // Nothing in the critical section unwinds: an error there stops the server.
        unsafe {
            pg_sys::CritSectionCount += 1;
            self.write(reserved, 0);
            pg_sys::XLogBeginInsert();
            pg_sys::XLogRegisterBuffer(0, self.buffer, pg_sys::REGBUF_WILL_INIT as u8);
            pg_sys::XLogRegisterData((&raw const file).cast_mut().cast(), size_of::<File>() as _);
            pg_sys::XLogRegisterData(self.tuple.cast(), self.tuple_length as _);
            let lsn =
                pg_sys::XLogInsert(pg_sys::RmgrIds::RM_SEQ_ID as pg_sys::RmgrId, XLOG_SEQ_LOG);
            (*self.header).pd_lsn =
                pg_sys::PageXLogRecPtr { xlogid: (lsn >> 32) as u32, xrecoff: lsn as u32 };
            self.write(last_value, reserved - last_value);
            pg_sys::CritSectionCount -= 1;
        }
    }

    #[inline]
    pub fn unlock(self) {
        // SAFETY: `new` locked it.
        unsafe { LockBuffer(self.buffer, pg_sys::BUFFER_LOCK_UNLOCK as c_int) }
    }
}
