//! The person at the terminal: progress and questions go to stderr, and Ctrl-C comes back.

use std::io::{IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};

use crate::base::text::printable;

/// A terminal that has gone away must not stop a repair half-way.
pub fn say(line: &str) {
    let _ = std::io::stderr().write_all(format!("{}\n", printable(line)).as_bytes());
}

pub fn can_ask() -> bool {
    std::io::stdin().is_terminal()
}

/// Anything but a yes is a no.
pub async fn ask(question: &str) -> bool {
    let _ = write!(std::io::stderr(), "{} [y/N] ", printable(question));
    let answer = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await;
    matches!(answer, Ok(Some(Ok(line))) if ["y", "yes"].contains(&line.trim().to_lowercase().as_str()))
}

/// While steps run, the first SIGINT or SIGTERM lets them end. Any other ends the process.
#[derive(Clone, Default)]
pub struct Interrupt {
    is_raised: Arc<AtomicBool>,
    steps_run: Arc<AtomicBool>,
}

impl Interrupt {
    pub fn listen() -> Result<Self> {
        let listen = |kind| signal(kind).context("cannot listen for signals");
        let (mut interrupt, mut terminate) =
            (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
        let this = Self::default();
        let shared = this.clone();
        tokio::spawn(async move {
            loop {
                tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
                if shared.raise() || !shared.steps_run.load(Ordering::SeqCst) {
                    say("Interrupted. The same command goes on from here.");
                    std::process::exit(1);
                }
                say("Stopping after the current steps. Interrupt again to leave at once, which is safe too.");
            }
        });
        Ok(this)
    }

    /// Returns whether it was raised before.
    pub fn raise(&self) -> bool {
        self.is_raised.swap(true, Ordering::SeqCst)
    }

    pub fn is_raised(&self) -> bool {
        self.is_raised.load(Ordering::SeqCst)
    }

    pub async fn deferred_during<T>(&self, steps: impl Future<Output = T>) -> T {
        self.steps_run.store(true, Ordering::SeqCst);
        let result = steps.await;
        self.steps_run.store(false, Ordering::SeqCst);
        result
    }
}
