//! Waiting for a condition, so that no test sleeps for an outcome.

use std::fmt::Display;
use std::thread;
use std::time::{Duration, Instant};

/// Far above what anything needs, so that only a real failure on a slow machine runs out of it.
pub const PATIENCE: Duration = Duration::from_secs(150);

const PAUSE: Duration = Duration::from_millis(100);

/// Repeats `attempt` until it succeeds, or returns its last error once the patience is spent.
pub(crate) fn try_patiently<T, E>(mut attempt: impl FnMut() -> Result<T, E>) -> Result<T, E> {
    // A shorter one makes a test that is being debugged fail sooner.
    let seconds = std::env::var("LAB_PATIENCE_SECONDS").ok().and_then(|seconds| seconds.parse().ok());
    let (start, patience) = (Instant::now(), seconds.map_or(PATIENCE, Duration::from_secs));
    loop {
        match attempt() {
            Err(_) if start.elapsed() <= patience => thread::sleep(PAUSE),
            outcome => return outcome,
        }
    }
}

/// Repeats `attempt` until it succeeds. The panic quotes its last error.
#[track_caller]
pub fn wait_for_ok<T, E: Display>(what: &str, attempt: impl FnMut() -> Result<T, E>) -> T {
    match try_patiently(attempt) {
        Ok(value) => value,
        Err(error) => panic!("timed out waiting for {what}: {error}"),
    }
}

#[track_caller]
pub fn wait_for_value<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    wait_for_ok(what, || attempt().ok_or("it never happened"))
}

#[track_caller]
pub fn wait_for(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for_value(what, || holds().then_some(()));
}

/// Like [`wait_for`]; `context` is called only on failure, and goes into the panic.
#[track_caller]
pub fn wait_for_with(what: &str, mut holds: impl FnMut() -> bool, context: impl Fn() -> String) {
    let context = std::fmt::from_fn(|formatter| formatter.write_str(&context()));
    wait_for_ok(what, || holds().then_some(()).ok_or(&context));
}
