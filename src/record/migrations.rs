//! The file's format. Its version is SQLite's `user_version`: how many of the migrations it has had.

use rusqlite::Connection;

/// Never change one that is released. Add another, and a sample of the new version to `tests/records/`.
pub const MIGRATIONS: &[&str] = &["
    CREATE TABLE events (number INTEGER PRIMARY KEY, event TEXT NOT NULL) STRICT;
    CREATE TABLE facts (number INTEGER PRIMARY KEY, cluster TEXT NOT NULL, fact TEXT NOT NULL) STRICT;
    CREATE TABLE last_write (only INTEGER PRIMARY KEY CHECK (only = 1), unix_millis INTEGER NOT NULL,
                             clusters TEXT NOT NULL) STRICT;
"];

/// SQLite's `application_id`: "rplw".
pub const APPLICATION: u32 = 0x7270_6c77;

/// All or nothing, so a full disk or a kill leaves the old version whole.
pub fn migrate(connection: &mut Connection, version: usize, migrations: &[&str]) -> rusqlite::Result<()> {
    let Some(due @ [_, ..]) = migrations.get(version..) else { return Ok(()) };
    let transaction = connection.transaction()?;
    due.iter().try_for_each(|migration| transaction.execute_batch(migration))?;
    let version = migrations.len();
    transaction
        .execute_batch(&format!("PRAGMA application_id = {APPLICATION}; PRAGMA user_version = {version};"))?;
    transaction.commit()
}
