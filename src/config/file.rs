//! Bounded reading of the files that make up a configuration. Errors leave the path to the caller, who knows
//! whether it is safe to show.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};

/// For the configuration, and for each file that it names.
pub const MAX_FILE_BYTES: u64 = 1 << 20;

pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "larger than the limit of {} MiB", MAX_FILE_BYTES >> 20);
    let text = String::from_utf8(bytes)
        .map_err(|_| anyhow!("is in UTF-16 or another encoding that is not UTF-8: save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// For secrets and certificates. On a reload, a pipe would block, or give an empty password.
pub fn read_regular(path: &Path) -> Result<String> {
    ensure!(path.metadata()?.is_file(), "not a regular file");
    read_text(path)
}
