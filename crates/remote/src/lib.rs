//! The client with which both extensions reach other servers, over `dblink`.
//!
//! - **Waits can be cancelled, and end.** A statement is sent, and then polled for. One that has no
//!   timeout is waited for only while its server answers a second connection.
//! - **A link checks which database it reached** before anything is done there.
//! - **The caller's `lock_timeout` holds on the other server too.**
//! - **Rows are typed.** One that does not fit is an error.
//! - **No link outlives its [`scope`] with a statement running**, so an error leaves no lock behind.
//!
//! One wait is not ours to end. Before PostgreSQL 16 `dblink` cannot be interrupted while it
//! connects, so there a cancel takes effect only after the foreign server's `connect_timeout`.

pub mod blockers;
mod dblink;
pub mod identity;
mod link;
#[allow(unsafe_code)]
mod pg;
mod pool;

pub use dblink::has_foreign_server;
pub use link::Link;
pub use pool::{Options, open, open_address, pooled, scope, try_scope};
