//! What a team needs around the ID: adoption, other layouts, codes and node leases.

pub mod adopt;
pub mod bindings;
pub mod layouts;
pub mod leases;
pub mod minting;
pub mod public_key;
mod schema;
