//! Bounded reading of the files that make up a configuration. Errors leave the path to the caller, who knows
//! whether it is safe to show.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};

/// For the configuration, and for each file that it names.
pub const MAX_FILE_BYTES: u64 = 1 << 20;

pub fn read_text(path: &Path) -> Result<String> {
    // Asked before opening, which would block on a pipe.
    ensure!(path.metadata()?.is_file(), "not a regular file");
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "larger than the limit of {} MiB", MAX_FILE_BYTES >> 20);
    ensure!(!bytes.contains(&0), "UTF-16 or binary: save it as UTF-8 text");
    let text = String::from_utf8(bytes).map_err(|_| anyhow!("not UTF-8: save it as UTF-8 text"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
