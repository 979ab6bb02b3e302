//! One evaluation of one cluster. It works on copies, so one that panics or is given up leaves the alerts as they were.

use std::sync::Arc;

use tokio::runtime::Handle;

use super::finish_line::FinishLine;
use crate::alerts::Transition;
use crate::base::clock::Now;
use crate::collect::job::expect_targets;
use crate::collect::registry::all_jobs;
use crate::collect::watch::Watch;
use crate::model::snapshot::Snapshot;
use crate::monitor::Monitor;
use crate::outputs::metrics::{ClusterFacts, Room, Share};
use crate::outputs::overview::Overview;
use crate::outputs::state::ClusterState;
use crate::outputs::trends::Trends;
use crate::record::fact::Fact;
use crate::record::follower::Follower;
use crate::record::learnt::Learnt;

/// What one evaluation hands to the next.
#[derive(Clone)]
pub struct Memory {
    pub monitor: Monitor,
    pub learnt: Learnt,
    pub trends: Trends,
    pub follower: Follower,
    pub room: Room,
    pub has_state_dir: bool,
}

pub struct Attempt {
    pub memory: Memory,
    pub watch: Arc<Watch>,
    pub collectors: Handle,
    pub finish_line: FinishLine,
}

pub struct Evaluated {
    pub memory: Memory,
    pub state: ClusterState,
    pub metrics: Share,
    pub facts: Vec<Fact>,
    pub transitions: Vec<Transition>,
}

pub fn evaluate(Attempt { mut memory, watch, collectors, finish_line }: Attempt) -> Evaluated {
    // If the collectors' thread hangs, so do their timeouts. The evaluation then hangs with them, and that is noticed.
    let _ = futures::executor::block_on(collectors.spawn(async {}));
    let (snapshot, now) = (snapshot(&watch, &memory), Now::read());
    let (report, transitions) = memory.monitor.step(&snapshot, now);
    memory.trends.record(&report.view);
    let facts = if memory.has_state_dir { memory.learnt.review(&report) } else { Vec::new() };
    let of_cluster = ClusterFacts { znode_reads: watch.znode_reads(), evaluated: Some(now) };
    let metrics = Share::of_cluster(&report, &of_cluster, memory.room.clone());
    let overview = Overview::of(&report);
    if finish_line.cross_first() {
        memory.follower.follow(&report, &transitions);
    }
    drop(report);
    let (monitor, trends) = (memory.monitor.state().clone(), memory.trends.clone());
    let state = ClusterState {
        watch,
        snapshot,
        stepped: now,
        evaluated: now,
        stall: None,
        monitor,
        overview,
        trends,
    };
    Evaluated { memory, state, metrics, facts, transitions }
}

/// A target that has just been found is in it as unread, not absent.
fn snapshot(watch: &Watch, memory: &Memory) -> Snapshot {
    let leads = &memory.monitor.leads() | &memory.learnt.leads;
    watch
        .snapshot
        .send_if_modified(|snapshot| std::mem::replace(&mut snapshot.leads, leads) != snapshot.leads);
    expect_targets(watch, &all_jobs());
    watch.snapshot()
}
