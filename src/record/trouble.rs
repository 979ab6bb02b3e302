//! Why the record cannot be kept under `state_dir`, and what to do about it.

use std::io::ErrorKind;
use std::path::Path;

use rusqlite::ErrorCode;

use crate::base::text::{one_line, printable};

#[derive(Clone, Debug, PartialEq)]
pub enum Trouble {
    InUse,
    Newer {
        version: usize,
    },
    Damaged(String),
    Full,
    /// The disk has not answered.
    Hung,
    Other(String),
}

impl Trouble {
    pub fn explained(&self, folder: &Path, file: &str) -> String {
        let shown = |path: &Path| printable(&path.display().to_string());
        let (file, folder) = (shown(&folder.join(file)), shown(folder));
        let why = match self {
            Self::InUse => format!("another daemon uses {folder}. Give each its own state_dir"),
            Self::Newer { version } => format!(
                "{file} has format {version}, from a newer replwatch. Run that version, or move the file away to start \
                 a new record"
            ),
            Self::Damaged(how) => format!("{file} is damaged: {how}. Move it away to start a new record"),
            Self::Full => format!("the disk under {folder} is full. Free some space"),
            Self::Hung => format!("the disk under {folder} does not answer"),
            Self::Other(error) => {
                format!("{file} cannot be written: {error}. Check the folder's owner, mode and disk")
            }
        };
        format!("The record is kept only in memory, because {why}.")
    }
}

impl From<std::io::Error> for Trouble {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Self::Full,
            ErrorKind::AlreadyExists | ErrorKind::NotADirectory => {
                Self::Other("state_dir is not a folder".to_owned())
            }
            _ => Self::Other(error.to_string()),
        }
    }
}

impl From<rusqlite::Error> for Trouble {
    fn from(error: rusqlite::Error) -> Self {
        let text = one_line(&error.to_string(), 200);
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::Full,
            // `Unknown` is SQLite's general error, as for a table that is not there. `None` is a value of the wrong type.
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) | None => {
                Self::Damaged(text)
            }
            Some(_) => Self::Other(text),
        }
    }
}

impl From<serde_json::Error> for Trouble {
    fn from(_: serde_json::Error) -> Self {
        Self::Damaged("one of its rows cannot be read".to_owned())
    }
}
