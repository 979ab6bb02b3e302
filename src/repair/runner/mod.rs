//! Carries a plan out, stage by stage, from wherever its journal says that it stands.

mod context;
mod halt;
mod pace;
mod step;
mod task;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;

pub use self::context::Runner;
pub use self::halt::Halt;
use super::cluster::Cluster;
use super::job::Job;
use super::journal::{Event, State};

const SIDE_BY_SIDE: usize = 4;

/// By the number of their task.
pub type Halts = BTreeMap<usize, Halt>;

impl<C: Cluster> Runner<'_, C> {
    /// Runs every open task that has not halted already, and adds those that halt. `with_offers` accepts the
    /// clean-ups that the plan has left open.
    pub async fn run(&self, halts: &mut Halts, with_offers: bool) {
        let jobs = &self.plan.jobs;
        for stage in jobs.iter().map(|job| job.task.stage).collect::<BTreeSet<_>>() {
            let earlier = &*halts;
            let due = jobs.iter().enumerate().filter(|(task, job)| {
                job.task.stage == stage
                    && !earlier.contains_key(task)
                    && !self.progress.borrow().is_closed(*task)
            });
            let ends = futures::stream::iter(due).map(|(task, job)| async move {
                Some((task, self.attempt(task, job, earlier, with_offers).await?))
            });
            let ends: Vec<_> = ends.buffer_unordered(SIDE_BY_SIDE).collect().await;
            halts.extend(ends.into_iter().flatten());
        }
    }

    async fn attempt(&self, task: usize, job: &Job, earlier: &Halts, with_offers: bool) -> Option<Halt> {
        let unmet = self.plan.jobs.iter().enumerate().find(|(other, other_job)| {
            // One that an earlier run has closed has not mended its subject either.
            (earlier.contains_key(other) || self.progress.borrow().is_closed(*other))
                && !self.is_done(*other, other_job)
                && job.depends_on(other_job, &self.plan.accepted)
        });
        let halt = match unmet.filter(|_| !self.is_done(task, job)) {
            Some((_, other)) => Halt::stop(format!("It waits for {}.", other.title())),
            None => self.run_task(task, job, with_offers).await.err()?,
        };
        Some(self.give_up(task, job, halt).await)
    }

    /// A task that has changed nothing but its mark, or that a new plan can take over, is closed, to be planned anew.
    pub async fn give_up(&self, task: usize, job: &Job, mut halt: Halt) -> Halt {
        (self.say)(&format!("{}: {}", job.title(), halt.reason));
        // If the journal has failed, that is the reason already, or will be the next step's.
        let _ = self.record(Event::Halted { task, reason: halt.reason.clone() });
        if (halt.calls_for_new_plan || !self.has_changed_its_subject(task, job))
            && let Err(unclosed) = self.close(task, job).await
        {
            halt.reason = format!("{} {}", halt.reason, unclosed.reason);
        }
        halt
    }

    /// A clean-up that nobody has accepted does not count.
    pub fn is_done(&self, task: usize, job: &Job) -> bool {
        let (progress, items) = (self.progress.borrow(), job.items(&self.plan.accepted));
        items.iter().all(|item| item.is_offer || progress.state(task, item.number) == State::Done)
    }

    /// Whether the task has steps left for a later run.
    pub fn is_open(&self, task: usize, job: &Job) -> bool {
        !self.progress.borrow().is_closed(task) && !self.is_done(task, job)
    }
}
