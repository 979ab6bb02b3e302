//! A bundle on disk: gzipped JSON that starts with its format and version.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use super::Bundle;
use crate::base::text::{bytes, one_line, printable};

const FORMAT: &str = "replwatch-bundle";
/// Raised when an earlier release would misread a bundle. A new field that it can ignore is no reason.
const VERSION: u64 = 1;
/// Of the JSON, which is read whole.
const MAX_BYTES: u64 = 256 << 20;

#[derive(Deserialize)]
struct Header {
    format: Option<serde_json::Value>,
    version: Option<serde_json::Value>,
}

#[derive(Serialize)]
struct Stored<'a> {
    format: &'static str,
    version: u64,
    #[serde(flatten)]
    bundle: &'a Bundle,
}

pub fn read(path: &Path) -> Result<Bundle> {
    let decoded = File::open(path).map_err(Into::into).and_then(|file| decode(file, MAX_BYTES));
    decoded.with_context(|| format!("cannot read the bundle {}", shown(path)))
}

/// Browsers and mail programs unpack what they save, so plain JSON is taken too.
fn unpacked<'a>(file: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut file = BufReader::new(file);
    let is_gzip = file.fill_buf()?.first() == Some(&0x1f);
    Ok(if is_gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) })
}

pub(super) fn decode(file: impl Read, max_bytes: u64) -> Result<Bundle> {
    const NO_BUNDLE: &str = "it is not a file that `replwatch bundle` wrote";
    const CUT_SHORT: &str = "it is cut short; copy it again";
    let mut json = Vec::new();
    unpacked(file)?.take(max_bytes + 1).read_to_end(&mut json).map_err(|error| match error.kind() {
        ErrorKind::UnexpectedEof => anyhow!(CUT_SHORT),
        _ => anyhow!("it is damaged: {error}"),
    })?;
    ensure!(!json.is_empty(), "it is empty");
    ensure!(
        json.len() as u64 <= max_bytes,
        "it unpacks to more than {}, which no bundle does",
        bytes(max_bytes)
    );
    // The parser quotes what it found, which may be long, or drive a terminal.
    let damaged = |error: serde_json::Error| anyhow!("it is damaged: {}", one_line(&error.to_string(), 200));
    let header = match serde_json::from_slice::<Header>(&json) {
        Ok(header) => header,
        Err(_) if !starts_as_a_bundle(&json) => bail!("{NO_BUNDLE}, which is gzipped JSON in UTF-8"),
        Err(error) if error.is_eof() => bail!(CUT_SHORT),
        Err(error) => return Err(damaged(error)),
    };
    ensure!(header.format.is_some_and(|format| format == FORMAT), NO_BUNDLE);
    match header.version.and_then(|version| version.as_u64()) {
        Some(VERSION) => {}
        Some(version) if version > VERSION => {
            bail!(
                "its format has version {version}, and this replwatch reads up to {VERSION}; upgrade replwatch"
            )
        }
        _ => bail!("it is damaged: it has no valid version"),
    }
    let bundle: Bundle = serde_json::from_slice(&json).map_err(damaged)?;
    // With nothing in it, nothing would be wrong.
    let has_servers = bundle.clusters.iter().all(|cluster| !cluster.last.snapshot.configured.is_empty());
    ensure!(has_servers && !bundle.clusters.is_empty(), "it is damaged: it names no server");
    Ok(bundle)
}

fn starts_as_a_bundle(json: &[u8]) -> bool {
    let start: Vec<u8> = json.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).take(64).collect();
    start.starts_with(format!(r#"{{"format":"{FORMAT}""#).as_bytes())
}

/// The file's content.
pub fn encode(bundle: &Bundle) -> Result<Vec<u8>> {
    let json = serde_json::to_vec(&Stored { format: FORMAT, version: VERSION, bundle })?;
    ensure!(
        json.len() as u64 <= MAX_BYTES,
        "the bundle would unpack to more than {}; try --quick, or one --cluster",
        bytes(MAX_BYTES)
    );
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    packer.write_all(&json)?;
    Ok(packer.finish()?)
}

/// Whether `write` can work, to be known before the cluster is read.
pub fn check_destination(path: &Path) -> Result<()> {
    let try_it = || {
        check_replaceable(path)?;
        anyhow::Ok(fs::remove_file(create_beside(path)?.0)?)
    };
    try_it().with_context(|| format!("cannot write {}", shown(path)))
}

/// The file appears whole or not at all, and only its owner can read it.
pub fn write(path: &Path, content: &[u8]) -> Result<()> {
    let try_it = || {
        check_replaceable(path)?;
        let (draft, mut file) = create_beside(path)?;
        let written =
            file.write_all(content).and_then(|()| file.sync_all()).and_then(|()| fs::rename(&draft, path));
        anyhow::Ok(written.inspect_err(|_| _ = fs::remove_file(&draft))?)
    };
    try_it().with_context(|| format!("cannot write {}", shown(path)))
}

fn create_beside(path: &Path) -> io::Result<(PathBuf, File)> {
    let draft = path.with_file_name(format!(".replwatch-{:016x}.tmp", fastrand::u64(..)));
    let file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
    Ok((draft, file))
}

/// Only an earlier bundle is replaced, or an empty file, as `mktemp` leaves.
fn check_replaceable(path: &Path) -> Result<()> {
    let existing = match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        existing => existing?,
    };
    ensure!(existing.is_file(), "it is a folder, a link or a device; name a file, or - for standard output");
    let mut start = Vec::new();
    // What cannot be unpacked is no bundle.
    let _ = unpacked(File::open(path)?)?.take(256).read_to_end(&mut start);
    ensure!(
        existing.len() == 0 || starts_as_a_bundle(&start),
        "it exists and is not a bundle; name another file"
    );
    Ok(())
}

fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}
