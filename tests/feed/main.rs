//! Tests of the extension `shardid_feed`.

mod cluster;
mod engagement;
mod fixture;
mod inboxes;
mod many_shards;
mod memory;
mod model;
mod obstacles;
mod operations;
mod races;
mod ranking;
mod timeline;
mod workers;
