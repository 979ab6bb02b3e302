//! The script's order of work, and how it stops and resumes, with a stand-in for replwatch.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use tempfile::TempDir;
use xtask::{Outcome, temp_dir, workspace_root, write_file};

use super::script;

const HOOKS: [&str; 4] = ["stop", "start", "drain", "undrain"];

/// The folder that the script runs in.
struct Desk {
    dir: TempDir,
}

impl Desk {
    fn new() -> Self {
        let dir = temp_dir();
        symlink(workspace_root().join("tests/lab/rolling/stand-in"), dir.path().join("replwatch")).unwrap();
        Self { dir }
    }

    fn state(&self) -> PathBuf {
        self.dir.path().join("rolling-restart.state")
    }

    fn run_bare(&self, arguments: &[&str]) -> (Outcome, String) {
        let mut command = script();
        command.current_dir(&self.dir).args(["--replwatch", "./replwatch", "--deadline=1s"]);
        let calls = write_file(self.dir.path().join("calls"), "");
        let outcome = Outcome::of(command.args(arguments));
        (outcome, fs::read_to_string(calls).unwrap().lines().collect::<Vec<_>>().join(", "))
    }

    /// Returns its calls. The one that is `failing` exits with 2.
    #[track_caller]
    fn run(&self, servers: &[&str], failing: &str, code: i32, says: &str) -> String {
        write_file(self.dir.path().join("failing"), failing);
        let hooks = HOOKS.map(|hook| format!(r#"--{hook}=./replwatch {hook} "$SERVER""#));
        let (outcome, calls) = self.run_bare(&[&hooks.each_ref().map(String::as_str), servers].concat());
        assert!(outcome.code == code && outcome.to_string().contains(says), "{outcome}\n{calls}");
        calls
    }
}

fn turn(server: &str) -> String {
    let steps = ["ok-to-stop", "drain", "ok-to-stop", "stop", "start", "wait", "undrain"];
    steps.map(|step| format!("{step} {server}")).join(", ")
}

#[test]
fn a_run_that_fails_at_any_step_goes_no_further_and_resumes() {
    let (r1, r2, r3) = (turn("r1"), turn("r2"), turn("r3"));
    for (step, code, says, resumed) in [
        ("ok-to-stop", 2, "r2 has been left as it was", r2.clone()),
        ("drain", 1, "r2 is running, and may be drained", r2.clone()),
        ("stop", 1, "r2 may be down", format!("start r2, wait r2, {r2}")),
        ("start", 1, "r2 is down", "start r2, wait r2, undrain r2".to_owned()),
        ("wait", 2, "r2 has not caught up within 1s", "wait r2, undrain r2".to_owned()),
        ("undrain", 1, "is not back in service", "wait r2, undrain r2".to_owned()),
    ] {
        let (desk, failing) = (Desk::new(), format!("{step} r2"));
        let (all, last) = (format!("{r1}, {r2}"), format!(", {failing}"));
        let until_failure = &all[..all.find(&last).unwrap() + last.len()];
        assert_eq!(desk.run(&["r1", "r2", "r3"], &failing, code, says), until_failure);
        assert_eq!(desk.run(&["r1", "r2", "r3"], "", 0, "Resuming"), format!("{resumed}, {r3}"), "{step}");
        assert!(!desk.state().exists(), "the next run would skip servers");
    }
}

#[test]
fn a_drained_server_is_put_back_if_its_gate_stays_shut() {
    let desk = Desk::new();
    desk.run(&["r1"], "drain r1", 1, "may be drained");
    assert_eq!(desk.run(&["r1"], "ok-to-stop r1", 2, "could not be spared"), "ok-to-stop r1, undrain r1");
}

#[test]
fn the_first_format_is_resumed_with_its_half_done_server_first() {
    let desk = Desk::new();
    write_file(desk.state(), include_str!("sample-v1.state"));
    assert_eq!(desk.run(&["r1", "r3"], "", 3, "r2 is half done"), "");
    assert_eq!(desk.run(&["--cluster", "other", "r2"], "", 3, "another --config"), "");
    let calls = desk.run(&["r1", "r3", "r2"], "", 0, "began at 2026-01-01 03:00:00 UTC");
    assert_eq!(calls, format!("start r2, wait r2, undrain r2, {}", turn("r3")));
}

#[test]
fn a_name_stays_text() {
    let restart = r#"./replwatch restart "$HOST""#;
    let (outcome, calls) = Desk::new().run_bare(&["--restart", restart, "--no-drain", "a $(exit) ]*:8123"]);
    let expected = "ok-to-stop a $(exit) ]*:8123, restart a $(exit) ]*, wait a $(exit) ]*:8123";
    assert_eq!((outcome.code, calls.as_str()), (0, expected), "{outcome}");
}

#[test]
fn a_wrong_call_touches_nothing() {
    let desk = Desk::new();
    let notes = write_file(desk.dir.path().join("notes"), "mine\n");
    for (arguments, says) in [
        ("--restart true --no-drain", "name the servers"),
        ("--restart true r1", "answers queries before it has fetched"),
        ("--stop true --no-drain r1", "both --stop and --start"),
        ("--restart --no-drain r1", "--restart needs a value"),
        ("--restart true --no-drain --deadline 5 r1", "such as 90s"),
        ("--restart true --no-drain --state notes r1", "no state file"),
        ("--restart true --no-drain --state no/such r1", "cannot write"),
        ("--restart true --no-drain unknown", "could not be asked"),
    ] {
        let (outcome, calls) = desk.run_bare(&Vec::from_iter(arguments.split(' ')));
        assert!(outcome.code == 3 && outcome.stderr.contains(says) && calls.is_empty(), "{outcome}");
    }
    assert_eq!(fs::read_to_string(notes).unwrap(), "mine\n");
    let running = fs::File::create(desk.state()).unwrap();
    running.lock().unwrap();
    assert_eq!(desk.run(&["r1"], "", 3, "another rolling restart"), "");
}
