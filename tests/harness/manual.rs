//! Runs the manual's examples.

use std::path::PathBuf;

use crate::{Database, output_of};

/// A path inside the repository.
pub fn repository_path(path: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "..", path].iter().collect()
}

/// A page's fenced blocks of one language, in order.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(repository_path(page))
        .unwrap_or_else(|error| panic!("{page}: {error}"));
    let fenced = text.split("```").skip(1).step_by(2);
    let blocks: Vec<String> = fenced
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .map(Into::into)
        .collect();
    assert!(!blocks.is_empty(), "{page} has no {language} example");
    blocks
}

/// Runs a script in one psql session that stops at the first error, and returns its output.
pub fn run_script(database: &Database, script: &str) -> String {
    let file = database.home().join("script.sql");
    std::fs::write(&file, script).expect("the script is written");
    output_of(database.client("psql").args(["-X", "-v", "ON_ERROR_STOP=1", "-f"]).arg(file))
}

/// Runs all of a page's `sql` blocks, and returns their output.
pub fn run_page(database: &Database, page: &str) -> String {
    run_script(database, &blocks(page, "sql").concat())
}
