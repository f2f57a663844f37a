//! The exported functions. They check their arguments and leave the rest to the modules.

mod administration;
mod arguments;
mod delivery;
mod reading;
mod writing;
