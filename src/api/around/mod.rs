//! What a team needs around the ID: adoption, other layouts, codes and node leases.

mod adopting;
mod arguments;
mod codes;
mod layouts;
mod leases;
