use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use strum::VariantNames;

use crate::record::event::Change;
use crate::record::migrations::{MIGRATIONS, migrate};
use crate::record::store::{FILE, Store};

/// A file of that version, with every kind of event and fact. It is never written again.
fn sample(version: usize) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/records/v{version}.db"))
}

fn texts(connection: &Connection, sql: &str) -> Vec<serde_json::Value> {
    let mut statement = connection.prepare(sql).unwrap();
    let rows = statement.query_map([], |row| row.get::<_, String>(0)).unwrap();
    rows.map(|text| serde_json::from_str(&text.unwrap()).unwrap()).collect()
}

#[test]
fn the_sample_of_every_version_is_read_with_nothing_lost() {
    for version in 1..=MIGRATIONS.len() {
        let folder = tempfile::tempdir().unwrap();
        fs::copy(sample(version), folder.path().join(FILE)).unwrap();
        let contents = Store::open(folder.path()).unwrap().read().unwrap().0;
        let file = Connection::open(folder.path().join(FILE)).unwrap();
        let (events, facts) =
            (texts(&file, "SELECT event FROM events"), texts(&file, "SELECT fact FROM facts"));
        assert_eq!(serde_json::to_value(&contents.log.events).unwrap(), serde_json::Value::from(events));
        assert_eq!(serde_json::to_value(&contents.facts["prod"]).unwrap(), serde_json::Value::from(facts));
        if version == MIGRATIONS.len() {
            let kinds = BTreeSet::from_iter(contents.log.events.iter().map(|event| event.kind()));
            assert_eq!(kinds, Change::VARIANTS.iter().copied().collect(), "a new kind needs a new version");
        }
    }
}

#[test]
fn migrations_run_from_the_files_version_and_all_or_nothing() {
    let folder = tempfile::tempdir().unwrap();
    fs::copy(sample(1), folder.path().join(FILE)).unwrap();
    let mut file = Connection::open(folder.path().join(FILE)).unwrap();
    let state = |file: &Connection| {
        let sql = "SELECT user_version, (SELECT count(*) FROM events) FROM pragma_user_version";
        file.query_row(sql, [], |row| Ok((row.get::<_, i64>(0)?, row.get::<_, i64>(1)?))).unwrap()
    };
    let (events, second) = (state(&file).1, "DELETE FROM events WHERE number = 1");
    migrate(&mut file, 1, &[MIGRATIONS[0], second, "this fails"]).unwrap_err();
    assert_eq!(state(&file), (1, events));
    migrate(&mut file, 1, &[MIGRATIONS[0], second]).unwrap();
    assert_eq!(state(&file), (2, events - 1));
}
