//! A recovery that has left its mark, and what it works on.

use serde::{Deserialize, Serialize};

use super::mark::Mark;
use super::task_key;
use crate::base::table_name;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recovery {
    pub mark: Mark,
    pub patient: Patient,
}

/// What a task works on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Patient {
    /// One shard. It need not be in the view, since a recovery may have detached it everywhere. An inner
    /// table has its view's name here.
    Table {
        key: String,
        database: String,
        name: String,
    },
    Database(String),
    Server(String),
}

impl Recovery {
    pub fn of(mark: Mark) -> Option<Self> {
        Some(Self { patient: Patient::of(&mark.key, &mark.title)?, mark })
    }

    /// When it was planned, to the second.
    pub fn since(&self) -> String {
        let time = jiff::Timestamp::from_millisecond(self.mark.stamp).unwrap_or_default();
        time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
    }
}

impl Patient {
    /// From a task's key and title. `None` for a key of no known form.
    pub fn of(key: &str, title: &str) -> Option<Self> {
        if let Some(name) = key.strip_prefix(&task_key::of_database("")) {
            return Some(Self::Database(name.to_owned()));
        } else if let Some(name) = key.strip_prefix(&task_key::of_server("")) {
            return Some(Self::Server(name.to_owned()));
        }
        let (database, name) = table_name::leading(title)?;
        Some(Self::Table { key: key.to_owned(), database, name })
    }
}
