//! Paces all reads of one ensemble. Urgent readers (the `is_lost` flags) hold up the others.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use crate::base::mutex::lock;

/// How far ahead of the pace a reader may run. Timers are too coarse to space single reads.
const BURST: Duration = Duration::from_millis(50);

pub struct Budget {
    per_second: u32,
    /// When the reads made so far will have been paid for.
    paid_at: Mutex<Instant>,
    /// The same for urgent reads alone, which do not wait off the debt of a scan's large listing.
    urgent_paid_at: Mutex<Instant>,
    urgent_readers: watch::Sender<usize>,
    total: AtomicU64,
}

impl Budget {
    pub fn new(per_second: u32) -> Self {
        Self {
            per_second: per_second.max(1),
            paid_at: Mutex::new(Instant::now()),
            urgent_paid_at: Mutex::new(Instant::now()),
            urgent_readers: watch::Sender::new(0),
            total: AtomicU64::new(0),
        }
    }

    pub fn total(&self) -> u64 {
        self.total.load(Relaxed)
    }

    /// Adds `reads` to the debt, and returns when the earlier debt is paid.
    fn charge(&self, reads: u64, urgent: bool) -> Instant {
        self.total.fetch_add(reads, Relaxed);
        let add_to = |debt: &Mutex<Instant>| {
            let mut paid_at = lock(debt);
            let start = (*paid_at).max(Instant::now());
            *paid_at = start + Duration::from_secs_f64(reads as f64 / f64::from(self.per_second));
            start
        };
        let turn = add_to(&self.paid_at);
        if urgent { add_to(&self.urgent_paid_at) } else { turn }
    }
}

/// One reader's share of a budget.
pub struct Meter {
    budget: Arc<Budget>,
    urgent: bool,
    spent: AtomicU64,
}

impl Meter {
    /// For as long as an urgent meter exists, the others wait.
    pub fn new(budget: Arc<Budget>, urgent: bool) -> Self {
        if urgent {
            budget.urgent_readers.send_modify(|readers| *readers += 1);
        }
        Self { budget, urgent, spent: AtomicU64::new(0) }
    }

    /// Waits until `reads` more are allowed.
    pub async fn take(&self, reads: u64) {
        if !self.urgent && *self.budget.urgent_readers.borrow() > 0 {
            // The sender lives in `self.budget`, so this cannot fail.
            let _ = self.budget.urgent_readers.subscribe().wait_for(|&readers| readers == 0).await;
        }
        let turn = self.owe(reads);
        if turn > Instant::now() + BURST {
            tokio::time::sleep_until(turn).await;
        }
    }

    /// Books reads whose number was not known beforehand. The next `take` waits them off.
    pub fn owe(&self, reads: u64) -> Instant {
        self.spent.fetch_add(reads, Relaxed);
        self.budget.charge(reads, self.urgent)
    }

    pub fn spent(&self) -> u64 {
        self.spent.load(Relaxed)
    }

    pub fn per_second(&self) -> u32 {
        self.budget.per_second
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if self.urgent {
            self.budget.urgent_readers.send_modify(|readers| *readers -= 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn reads_are_paced_and_debts_are_paid() {
        let (meter, start) = (Meter::new(Arc::new(Budget::new(100)), false), Instant::now());
        for _ in 0..300 {
            meter.take(1).await;
        }
        meter.owe(200);
        meter.take(1).await;
        assert_eq!((start.elapsed().as_secs_f64().round(), meter.spent()), (5.0, 501));
    }

    #[tokio::test(start_paused = true)]
    async fn an_urgent_reader_does_not_wait_off_a_scans_debt() {
        let (budget, start) = (Arc::new(Budget::new(100)), Instant::now());
        Meter::new(budget.clone(), false).owe(6000);
        Meter::new(budget, true).take(1).await;
        assert_eq!(start.elapsed(), Duration::ZERO);
    }

    #[tokio::test(start_paused = true)]
    async fn a_scan_yields_to_an_urgent_reader() {
        let budget = Arc::new(Budget::new(100));
        let (urgent, scan) = (Meter::new(budget.clone(), true), Meter::new(budget, false));
        assert!(tokio::time::timeout(Duration::from_secs(60), scan.take(1)).await.is_err());
        drop(urgent);
        scan.take(1).await;
        assert_eq!(scan.spent(), 1);
    }
}
