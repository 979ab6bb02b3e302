//! Runs the collectors for a command: stage by stage, once, with no timers.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;

use crate::collectors::{self, Stage};
use crate::failure::Cause;
use crate::history::History;
use crate::scheduler::{About, Job, expect_targets};
use crate::watch::Watch;

/// Long enough for a counter that rises to show it.
const BETWEEN_SAMPLES: Duration = Duration::from_millis(1500);

struct Started {
    job: Box<dyn Job>,
    /// What hung once is not waited for again.
    hung: bool,
}

pub struct Sampler<'a> {
    watch: &'a Watch,
    jobs: Vec<Box<dyn Job>>,
    started: BTreeMap<(&'static str, String), Started>,
    pub history: History,
}

impl<'a> Sampler<'a> {
    /// Only the collectors that `wanted` picks are run, or missed.
    pub fn new(watch: &'a Watch, wanted: impl Fn(&About) -> bool) -> Self {
        let mut jobs = collectors::all();
        jobs.retain(|job| wanted(&job.about()));
        Self { watch, jobs, started: BTreeMap::new(), history: History::default() }
    }

    /// Two samples, which tell rising from flat.
    pub async fn twice(&mut self) {
        self.once().await;
        tokio::time::sleep(BETWEEN_SAMPLES).await;
        self.once().await;
    }

    async fn once(&mut self) {
        for stage in <Stage as strum::VariantArray>::VARIANTS {
            self.run_stage(*stage).await;
        }
        self.fold();
    }

    /// Takes what has been read into the history. Needed only after a sample was cut short.
    pub fn fold(&mut self) {
        expect_targets(self.watch, &self.jobs);
        self.history.fold(&self.watch.view(&self.watch.snapshot()));
    }

    async fn run_stage(&mut self, stage: Stage) {
        let watch = self.watch;
        let mut due = Vec::new();
        for (job, targets) in self.jobs.iter().zip(expect_targets(watch, &self.jobs)) {
            let about = job.about();
            for target in targets.into_iter().filter(|_| about.stage == stage) {
                let key = (about.name, target);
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
