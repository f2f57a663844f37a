//! The servers of a cluster, and the moves between them.

use super::Finding;

pub fn check() -> Vec<Finding> {
    Vec::new()
}
