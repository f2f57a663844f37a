use crate::pg::{export_procedure, export_worker};
use crate::{queue, worker};

export_procedure!(fan_out, queue::drain);
export_worker!(shardid_feed_launcher, worker::launcher_main);
export_worker!(shardid_feed_scout, worker::scout_main);
export_worker!(shardid_feed_worker, worker::worker_main);
