//! The SQLite file under `state_dir`. A file that is not understood is never written to.

use std::collections::{HashMap, HashSet};
use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, OptionalExtension, Transaction};

use super::fact::Facts;
use super::log::Log;
use super::migrations::{APPLICATION, MIGRATIONS, migrate};
use super::trouble::Trouble;
use crate::base::hash::hash;

pub const FILE: &str = "record.db";
const LOCK: &str = "record.lock";

/// Somebody may be reading the file with `sqlite3`.
const WAIT_FOR_READERS: Duration = Duration::from_secs(2);

/// What a file holds.
#[derive(Default)]
pub struct Contents {
    pub log: Log,
    pub facts: Facts,
    pub last_write: LastWrite,
}

#[derive(Clone, Default, PartialEq)]
pub struct LastWrite {
    pub unix_millis: i64,
    /// Those that its daemon watched.
    pub clusters: Vec<String>,
}

/// The rows of a file, so that a write touches only what has changed.
#[derive(Default)]
pub struct Rows {
    /// Sorted.
    events: Arc<Vec<i64>>,
    /// By the hash of cluster and text.
    facts: HashMap<u64, i64>,
    pub last_write: LastWrite,
}

pub struct Store(Connection);

/// Makes the folder, and keeps other daemons out of it until the returned file is closed or the process dies.
pub fn claim(folder: &Path) -> Result<File, Trouble> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let lock = create_or_open(&folder.join(LOCK))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => Err(Trouble::InUse),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

/// A claim that was deleted, perhaps with its folder, keeps nobody out.
pub fn is_in_place(claim: &File, folder: &Path) -> bool {
    let inode = |metadata: std::io::Result<std::fs::Metadata>| metadata.ok().map(|metadata| metadata.ino());
    inode(claim.metadata()) == inode(folder.join(LOCK).metadata())
}

/// A folder that cannot be written still has a record to show.
fn create_or_open(path: &Path) -> std::io::Result<File> {
    let writable = File::options().write(true).create(true).truncate(false).mode(0o600).open(path);
    writable.or_else(|error| File::open(path).map_err(|_| error))
}

impl Store {
    pub fn open(folder: &Path) -> Result<Self, Trouble> {
        // SQLite would make it readable by all. Its journal gets the file's mode.
        let path = folder.join(FILE);
        create_or_open(&path)?;
        let mut connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        connection.busy_timeout(WAIT_FOR_READERS)?;
        // The shipped unit and image have no writable place for temporary files.
        connection.execute_batch("PRAGMA temp_store = MEMORY")?;
        let number = |sql: &str| connection.query_row(sql, [], |row| row.get::<_, i64>(0));
        let is_new = number("SELECT count(*) FROM sqlite_schema")? == 0;
        let version = usize::try_from(number("PRAGMA user_version")?).unwrap_or(usize::MAX);
        if version > MIGRATIONS.len() {
            return Err(Trouble::Newer { version });
        }
        if !is_new && number("PRAGMA application_id")? != i64::from(APPLICATION) {
            return Err(Trouble::Damaged("it is another program's database".to_owned()));
        }
        if version < MIGRATIONS.len() {
            check(&connection)?;
            migrate(&mut connection, version, MIGRATIONS)?;
        }
        Ok(Self(connection))
    }

    pub fn last_write(&self) -> Result<LastWrite, Trouble> {
        let read = |row: &rusqlite::Row<'_>| Ok((row.get(0)?, row.get::<_, String>(1)?));
        let row = self.0.query_row("SELECT unix_millis, clusters FROM last_write", [], read).optional()?;
        let Some((unix_millis, clusters)) = row else { return Ok(LastWrite::default()) };
        Ok(LastWrite { unix_millis, clusters: serde_json::from_str(&clusters)? })
    }

    pub fn read(&self) -> Result<(Contents, Rows), Trouble> {
        check(&self.0)?;
        let mut events = Vec::new();
        let mut statement = self.0.prepare("SELECT number, event FROM events ORDER BY number")?;
        for row in statement.query_map([], |row| Ok((row.get(0)?, row.get::<_, String>(1)?)))? {
            let (number, text) = row?;
            events.push((number, serde_json::from_str(&text)?));
        }
        let (mut facts, mut fact_rows) = (Facts::new(), HashMap::new());
        let mut statement = self.0.prepare("SELECT number, cluster, fact FROM facts ORDER BY number")?;
        for row in statement.query_map([], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))? {
            let (number, cluster, text): (i64, String, String) = row?;
            fact_rows.insert(hash((&cluster, &text)), number);
            facts.entry(cluster).or_default().push(serde_json::from_str(&text)?);
        }
        let (log, last_write) = (Log::of(events), self.last_write()?);
        let rows = Rows { events: log.numbers.clone(), facts: fact_rows, last_write: last_write.clone() };
        Ok((Contents { log, facts, last_write }, rows))
    }

    /// Makes the file hold just this, in one transaction. Rows go before others come, so their room is used again.
    pub fn write(
        &mut self,
        rows: &mut Rows,
        log: &Log,
        facts: &Facts,
        unix_millis: i64,
    ) -> Result<(), Trouble> {
        let transaction = self.0.transaction()?;
        write_events(&transaction, &rows.events, log)?;
        let fact_rows = write_facts(&transaction, &rows.facts, facts)?;
        let last_write = LastWrite { unix_millis, clusters: facts.keys().cloned().collect() };
        let values = (unix_millis, serde_json::to_string(&last_write.clusters)?);
        transaction.execute("REPLACE INTO last_write VALUES (1, ?, ?)", values)?;
        transaction.commit()?;
        *rows = Rows { events: log.numbers.clone(), facts: fact_rows, last_write };
        Ok(())
    }

    #[cfg(test)]
    pub fn leave_no_room(&self) {
        self.0.query_row("PRAGMA max_page_count = 1", [], |_| Ok(())).unwrap();
    }
}

fn check(connection: &Connection) -> Result<(), Trouble> {
    let verdict: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    if verdict == "ok" { Ok(()) } else { Err(Trouble::Damaged("it fails SQLite's check".to_owned())) }
}

fn write_events(transaction: &Transaction<'_>, written: &[i64], log: &Log) -> Result<(), Trouble> {
    let mut delete = transaction.prepare("DELETE FROM events WHERE number = ?")?;
    for number in written.iter().filter(|number| log.numbers.binary_search(number).is_err()) {
        delete.execute([number])?;
    }
    let mut insert = transaction.prepare("INSERT INTO events VALUES (?, ?)")?;
    for (number, event) in log.numbers.iter().zip(log.events.iter()) {
        if written.binary_search(number).is_err() {
            insert.execute((number, serde_json::to_string(event)?))?;
        }
    }
    Ok(())
}

fn write_facts(
    transaction: &Transaction<'_>,
    written: &HashMap<u64, i64>,
    facts: &Facts,
) -> Result<HashMap<u64, i64>, Trouble> {
    let (mut rows, mut new, mut seen) = (HashMap::new(), Vec::new(), HashSet::new());
    for (cluster, facts) in facts {
        for fact in facts {
            let text = serde_json::to_string(fact)?;
            let key = hash((cluster, &text));
            match written.get(&key) {
                Some(&number) => rows.extend([(key, number)]),
                None => new.extend(seen.insert(key).then_some((key, cluster, text))),
            }
        }
    }
    let mut delete = transaction.prepare("DELETE FROM facts WHERE number = ?")?;
    for (_, number) in written.iter().filter(|(key, _)| !rows.contains_key(*key)) {
        delete.execute([number])?;
    }
    let mut insert = transaction.prepare("INSERT INTO facts (cluster, fact) VALUES (?, ?)")?;
    for (key, cluster, text) in new {
        rows.insert(key, insert.insert((cluster, text))?);
    }
    Ok(rows)
}
