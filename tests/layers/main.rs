//! No sibling modules import each other in a circle, at any level of any crate.

mod circles;
mod modules;
mod tests;

use std::fs;

use shardid_harness::manual::repository_path;

use crate::modules::Crate;

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let mut sources = vec!["src".to_owned()];
    for entry in fs::read_dir(repository_path("crates")).unwrap() {
        sources.push(format!("crates/{}/src", entry.unwrap().file_name().display()));
    }
    let mut found = Vec::new();
    for source in sources {
        let read = |file: &str| fs::read_to_string(repository_path(&source).join(file)).ok();
        let roots: Vec<String> = ["lib.rs", "main.rs"].into_iter().filter_map(read).collect();
        assert!(!roots.is_empty(), "{source} has no lib.rs or main.rs");
        for root in roots {
            let circles = circles::find(&Crate::parse(&root, &read));
            found.extend(circles.iter().map(|circle| format!("{source}: {circle}")));
        }
    }
    assert!(found.is_empty(), "modules import each other in a circle:\n{}", found.join("\n"));
}
