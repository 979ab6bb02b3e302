//! Files and folders, with the path in every failure.

use std::fmt::Display;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

/// Like `expect`, but shows the error as a sentence.
pub(crate) trait OrPanic<T> {
    fn or_panic(self, action: impl Display) -> T;
}

impl<T, E: Display> OrPanic<T> for Result<T, E> {
    #[track_caller]
    fn or_panic(self, action: impl Display) -> T {
        match self {
            Ok(value) => value,
            Err(error) => panic!("cannot {action}: {error}"),
        }
    }
}

pub fn workspace_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

/// A folder that is removed on drop.
pub fn temp_dir() -> TempDir {
    TempDir::with_prefix("replwatch-lab-").or_panic("create a temporary folder")
}

pub(crate) fn create_dir(path: &Path) {
    fs::create_dir_all(path).or_panic(format_args!("create {}", path.display()));
}

/// Writes a file, with its folders, and returns its path. A server that watches it never sees half of it.
pub fn write_file(path: impl Into<PathBuf>, content: impl AsRef<[u8]>) -> PathBuf {
    let path = path.into();
    create_dir(path.parent().expect("a file is in a folder"));
    let draft = path.with_extension(format!("draft-{}", fastrand::u64(..)));
    fs::write(&draft, content)
        .and_then(|()| fs::rename(&draft, &path))
        .or_panic(format_args!("write {}", path.display()));
    path
}

pub(crate) fn read_file(path: &Path) -> Vec<u8> {
    fs::read(path).or_panic(format_args!("read {}", path.display()))
}

pub(crate) fn list_dir(dir: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = fs::read_dir(dir)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
        .or_panic(format_args!("list {}", dir.display()));
    paths.sort();
    paths
}

pub(crate) fn name_starts_with(path: &Path, prefix: &str) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(prefix))
}

/// Keeps out other threads and processes until the returned file is dropped.
pub(crate) fn lock_file(path: &Path) -> File {
    File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)
        .and_then(|file| file.lock().map(|()| file))
        .or_panic(format_args!("lock {}", path.display()))
}
