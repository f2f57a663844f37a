//! A folder of migrations, as editors save them.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// The server keeps all scripts in a table of at most 128 MB.
const LARGEST: u64 = 128 << 20;

pub struct Script {
    /// The file's name, without `.sql`.
    pub name: String,
    pub path: PathBuf,
    pub text: String,
}

/// Reads every script before any is run, in natural order: 2 before 10.
pub fn read(directory: &Path) -> Result<Vec<Script>> {
    let cannot_read = |path: &Path| format!("cannot read {}", path.display());
    let mut scripts = Vec::new();
    for entry in fs::read_dir(directory).with_context(|| cannot_read(directory))? {
        let path = entry.with_context(|| cannot_read(directory))?.path();
        if let Some(name) = name_of(&path)? {
            let text = text_of(&path).with_context(|| cannot_read(&path))?;
            scripts.push(Script { name, path, text });
        }
    }
    ensure!(!scripts.is_empty(), "{} has no .sql file", directory.display());

    let folded = |script: &Script| script.name.to_lowercase();
    scripts.sort_by(|one, other| alphanumeric_sort::compare_str(folded(one), folded(other)));
    if let Some([one, other]) = scripts.windows(2).find(|pair| folded(&pair[0]) == folded(&pair[1]))
    {
        bail!("{} and {} have the same name", one.path.display(), other.path.display());
    }
    Ok(scripts)
}

/// `None` for what is no migration. Editors and macOS leave hidden files that end in `.sql` too.
fn name_of(path: &Path) -> Result<Option<String>> {
    let is_sql = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("sql"));
    let Some(stem) = path.file_stem().filter(|_| is_sql && !path.is_dir()) else { return Ok(None) };
    let name =
        stem.to_str().with_context(|| format!("the name {} is not UTF-8", path.display()))?;
    if name.to_lowercase().ends_with(".down") {
        eprintln!("Skipping {}: migrations only go up", path.display());
        return Ok(None);
    }
    Ok(Some(name.into()).filter(|_| !name.starts_with('.')))
}

/// UTF-8, or what a byte-order mark says. A string of several lines is the same in a Windows checkout.
fn text_of(path: &Path) -> Result<String> {
    let file = File::open(path)?;
    ensure!(file.metadata()?.len() <= LARGEST, "it is larger than 128 MB");
    let mut bytes = Vec::new();
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.utf8_passthru(true).strip_bom(true).build(file).read_to_end(&mut bytes)?;

    let is_text = |line: &[u8]| str::from_utf8(line).is_ok() && !line.contains(&0);
    if let Some(index) = bytes.split(|byte| *byte == b'\n').position(|line| !is_text(line)) {
        bail!("line {} is not UTF-8\nHINT: Save the file as UTF-8.", index + 1);
    }
    Ok(String::from_utf8(bytes)?.replace("\r\n", "\n"))
}
