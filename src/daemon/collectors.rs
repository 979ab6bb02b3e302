//! One cluster's collectors, on a thread of their own, so that parsing a huge cluster's replies delays no other's polls.

use std::io;
use std::sync::Arc;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinSet;

use crate::collect::scheduler;
use crate::collect::watch::Watch;
use crate::model::setup::Setup;
use crate::model::snapshot::Snapshot;
use crate::record::learnt::Learnt;

/// Dropping it stops them.
pub struct Collectors {
    pub watch: Arc<Watch>,
    scheduler: JoinSet<()>,
    pub handle: Handle,
    /// Taken only by `drop`.
    runtime: Option<Runtime>,
}

fn watch(setup: Setup, earlier: Snapshot, learnt: &Learnt) -> Watch {
    let mut watch = Watch::new(setup, earlier);
    watch.recalled = learnt.recalled.clone();
    watch
}

impl Collectors {
    /// They poll nothing before `keep_running`.
    pub fn new(setup: Setup, learnt: &Learnt) -> io::Result<Self> {
        let runtime =
            Builder::new_multi_thread().worker_threads(1).thread_name("collectors").enable_all().build()?;
        let watch = watch(setup, Snapshot { leads: learnt.leads.clone(), ..Snapshot::default() }, learnt);
        Ok(Self {
            watch: Arc::new(watch),
            scheduler: JoinSet::new(),
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
        })
    }

    /// Stops them, and keeps what they have read for those that `keep_running` starts.
    pub fn replace(&mut self, setup: Setup, learnt: &Learnt) {
        self.scheduler = JoinSet::new();
        self.watch = Arc::new(watch(setup, self.watch.snapshot(), learnt));
    }

    /// A scheduler that has panicked is started again: its last readings would otherwise look current for ever.
    pub fn keep_running(&mut self) {
        self.scheduler.try_join_next();
        if self.scheduler.is_empty() {
            self.scheduler.spawn_on(scheduler::supervise(self.watch.clone()), &self.handle);
        }
    }
}

impl Drop for Collectors {
    /// A DNS lookup that hangs must not hold this up.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
