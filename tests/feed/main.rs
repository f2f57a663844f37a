//! Tests of the extension `shardid_feed`.

mod cluster;
mod engagement;
mod fixture;
mod inboxes;
mod model;
mod operations;
mod races;
mod ranking;
mod timeline;
mod workers;
