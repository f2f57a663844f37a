//! Minting, decoding and administration on a healthy server, from several connections.

mod concurrency;
