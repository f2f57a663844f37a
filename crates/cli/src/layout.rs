//! The options that choose a layout.

use clap::Args;
use shardid_client::Layout;
use shardid_core::layout::{BUILT_IN, DEFAULT};

use crate::time;

#[derive(Args)]
pub struct LayoutOptions {
    /// default, instagram, twitter, discord, sonyflake, mastodon, pgedge, hlc or js53
    #[arg(long, default_value = DEFAULT, value_parser = built_in)]
    layout: Layout,
    /// In place of the layout's own: a time, as shardid.epoch() gives it, or Unix milliseconds
    #[arg(long, value_parser = time::epoch_ms)]
    epoch: Option<i64>,
}

impl LayoutOptions {
    pub fn chosen(&self) -> Layout {
        self.epoch.map_or(self.layout, |epoch_ms| self.layout.with_epoch(epoch_ms))
    }
}

fn built_in(name: &str) -> Result<Layout, String> {
    let others = BUILT_IN.map(|(name, _)| name).join(", ");
    Layout::built_in(name).ok_or_else(|| format!("the layouts are {DEFAULT}, {others}"))
}
