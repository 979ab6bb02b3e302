//! Decides between an evaluation and its deadline, so that a result that is thrown away adds nothing to the record.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

/// Clones are the same line.
#[derive(Clone, Default)]
pub struct FinishLine(Arc<AtomicBool>);

impl FinishLine {
    /// An evaluation may add to the record only if this is true.
    pub fn cross_first(&self) -> bool {
        !self.0.swap(true, Ordering::Relaxed)
    }

    /// An evaluation that has crossed when `patience` ends is adding to the record, and gets `grace` to finish.
    pub fn wait_for<T>(
        &self,
        result: &Receiver<T>,
        patience: Duration,
        grace: Duration,
    ) -> Result<T, RecvTimeoutError> {
        match result.recv_timeout(patience) {
            Err(RecvTimeoutError::Timeout) if !self.cross_first() => result.recv_timeout(grace),
            outcome => outcome,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn an_evaluation_may_record_only_if_its_result_is_kept() {
        // With no patience, the two race, and either may win.
        for _ in 0..1000 {
            let (line, (reply, result)) = (FinishLine::default(), channel());
            let (is_kept, has_recorded) = std::thread::scope(|scope| {
                let evaluation = scope.spawn(|| {
                    let has_recorded = line.cross_first();
                    reply.send(()).unwrap();
                    has_recorded
                });
                let outcome = line.wait_for(&result, Duration::ZERO, Duration::from_mins(1));
                (outcome.is_ok(), evaluation.join().unwrap())
            });
            assert_eq!(is_kept, has_recorded);
        }
    }
}
