use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rusqlite::{Connection, OpenFlags};
use xtask::wait_for_value;

use super::alert_event;
use crate::base::clock::Now;
use crate::config::Retention;
use crate::record::event::Change;
use crate::record::fact::Facts;
use crate::record::log::Log;
use crate::record::recorder::Recorder;
use crate::record::state::RecordState;
use crate::record::store::{FILE, Store};
use crate::record::trouble::Trouble;

fn start(folder: &Path, name: &str) -> Recorder {
    let mut recorder = Recorder::new(Some(folder.to_owned()));
    recorder.recall(Now::read());
    recorder.note(Change::Reloaded, name, Now::read());
    recorder
}

fn step_until(recorder: &mut Recorder, holds: impl Fn(&RecordState) -> bool) -> RecordState {
    wait_for_value("the record's state", || {
        recorder.recall(Now::read());
        Some(recorder.save(Facts::new(), Retention::default(), Now::read())).filter(&holds)
    })
}

fn trouble(recorder: &mut Recorder) -> String {
    step_until(recorder, |state| state.health.trouble.is_some()).health.trouble.unwrap()
}

/// Ends the recorder once its event is saved. Returns the names of all whose events are in the file.
fn finish(mut recorder: Recorder, folder: &Path, name: &str) -> Vec<String> {
    let names = || {
        let file = Connection::open_with_flags(folder.join(FILE), OpenFlags::SQLITE_OPEN_READ_ONLY).ok()?;
        let mut statement = file.prepare("SELECT event ->> 'summary' FROM events ORDER BY number").ok()?;
        statement.query_map([], |row| row.get(0)).ok()?.collect::<Result<Vec<String>, _>>().ok()
    };
    step_until(&mut recorder, |state| {
        state.health.trouble.is_none() && names().is_some_and(|names| names.iter().any(|own| own == name))
    });
    wait_for_value("the file to be read", names)
}

#[test]
fn the_folder_is_made_and_nobody_else_can_read_it() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("a/b?mode=ro");
    assert_eq!(finish(start(&folder, "first"), &folder, "first"), ["first"]);
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(
        [&folder, &folder.join(FILE), &folder.join("record.lock")].map(|path| mode(path)),
        [0o700, 0o600, 0o600]
    );
}

#[test]
fn a_second_daemon_waits_its_turn_and_then_adds_to_the_record() {
    let folder = tempfile::tempdir().unwrap();
    let first = start(folder.path(), "first");
    let mut second = start(folder.path(), "second");
    assert!(trouble(&mut second).contains("another daemon uses"));
    assert_eq!(finish(first, folder.path(), "first"), ["first"]);
    assert_eq!(finish(second, folder.path(), "second"), ["first", "second"]);
}

#[test]
fn a_file_that_is_not_understood_is_left_as_it_is_until_it_is_moved_away() {
    fn run(file: &Path, sql: &str) {
        Connection::open(file).unwrap().execute_batch(sql).unwrap();
    }
    type Spoil = fn(&Path);
    let cases: [(&str, Spoil); 6] = [
        ("is damaged", |file| {
            fs::write(file, "not a database, and longer than its header would be\n".repeat(9)).unwrap()
        }),
        ("is damaged", |file| fs::write(file, &fs::read(file).unwrap()[..5000]).unwrap()),
        ("is damaged", |file| {
            let mut bytes = fs::read(file).unwrap();
            bytes[4096..].fill(0xAB);
            fs::write(file, bytes).unwrap();
        }),
        ("one of its rows", |file| run(file, "UPDATE events SET event = '{'")),
        ("another program's", |file| run(file, "PRAGMA application_id = 0; PRAGMA user_version = 0")),
        ("has format 99, from a newer", |file| run(file, "PRAGMA user_version = 99")),
    ];
    for (expected, spoil) in cases {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join(FILE);
        fs::copy(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/records/v1.db"), &file).unwrap();
        spoil(&file);
        let before = fs::read(&file).unwrap();
        let mut recorder = start(folder.path(), "meanwhile");
        let said = trouble(&mut recorder);
        assert!(said.contains(expected), "{said}");
        assert!(fs::read(&file).unwrap() == before, "{said}");

        fs::rename(&file, folder.path().join("old")).unwrap();
        assert_eq!(finish(recorder, folder.path(), "meanwhile"), ["meanwhile"]);
    }
}

#[test]
fn a_file_in_the_place_of_the_folder_is_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert!(trouble(&mut start(file.path(), "first")).contains("state_dir is not a folder"));
}

#[test]
fn a_full_disk_keeps_what_was_written_and_the_next_write_makes_up_for_it() {
    let (folder, mut log) = (tempfile::tempdir().unwrap(), Log::default());
    let mut store = Store::open(folder.path()).unwrap();
    let mut rows = store.read().unwrap().1;
    log.push(alert_event(0, "A", 0, "firing"));
    store.write(&mut rows, &log, &Facts::new(), 0).unwrap();

    store.leave_no_room();
    (1..100).for_each(|id| log.push(alert_event(1, "A", id, "firing")));
    assert_eq!(store.write(&mut rows, &log, &Facts::new(), 1), Err(Trouble::Full));
    assert_eq!(store.read().unwrap().0.log.events.len(), 1);

    let mut store = Store::open(folder.path()).unwrap();
    store.write(&mut rows, &log, &Facts::new(), 2).unwrap();
    assert_eq!(store.read().unwrap().0.log.events, log.events);
}
