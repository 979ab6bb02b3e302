//! Runs the collectors for a command: stage by stage, once, with no timers.

use std::collections::BTreeMap;

use futures::future::join_all;

use super::job::{Job, expect_targets};
use super::registry::all_jobs;
use super::watch::Watch;
use crate::base::failure::Cause;
use crate::model::collector::{CollectorId, Stage};
use crate::model::snapshot::Snapshot;

struct Started {
    job: Box<dyn Job>,
    /// What hung once is not waited for again.
    hung: bool,
}

pub struct Sampler<'a> {
    watch: &'a Watch,
    jobs: Vec<Box<dyn Job>>,
    started: BTreeMap<(CollectorId, String), Started>,
}

impl<'a> Sampler<'a> {
    /// Only the collectors that `wanted` picks are run, or missed.
    pub fn new(watch: &'a Watch, wanted: impl Fn(CollectorId) -> bool) -> Self {
        let mut jobs = all_jobs();
        jobs.retain(|job| wanted(job.about().id));
        Self { watch, jobs, started: BTreeMap::new() }
    }

    /// A later sample polls again only the collectors that are sampled twice.
    pub async fn sample(&mut self) {
        for stage in <Stage as strum::VariantArray>::VARIANTS {
            self.run_stage(*stage).await;
        }
    }

    /// What has been read so far. A target that has not been is in it as unread, not absent.
    pub fn snapshot(&self) -> Snapshot {
        expect_targets(self.watch, &self.jobs);
        self.watch.snapshot()
    }

    async fn run_stage(&mut self, stage: Stage) {
        let watch = self.watch;
        let mut due = Vec::new();
        for (job, targets) in self.jobs.iter().zip(expect_targets(watch, &self.jobs)) {
            let about = job.about();
            for target in targets.into_iter().filter(|_| about.id.stage() == stage) {
                let key = (about.id, target);
                if self.started.get(&key).is_none_or(|started| about.sampled_twice && !started.hung) {
                    let job = self.started.remove(&key).map_or_else(|| job.fresh(), |started| started.job);
                    due.push((key, job));
                }
            }
        }
        let polls = due.into_iter().map(|(key, mut job)| async move {
            let hung = job.poll(watch, &key.1).await == Err(Cause::Timeout);
            (key, Started { job, hung })
        });
        self.started.extend(join_all(polls).await);
    }
}
