//! The fewest moves that even out the servers.
