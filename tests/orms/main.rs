//! The manual's recipes for PHP, Ruby and Java, run as they are printed.

mod java;
mod php;
#[path = "../clients/project.rs"]
mod project;
mod ruby;
