//! Adoption, layouts, codes, leases and the client recipes, on real servers.

mod adopting;
mod clients;
mod codes;
mod encodings;
mod layouts;
mod leases;
mod minting;
mod support;
