//! One cluster's loop. It has the cluster evaluated on a timer, and keeps its alerts going while that fails.

use std::sync::mpsc::{Receiver, RecvTimeoutError, TryRecvError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use super::collectors::Collectors;
use super::evaluation::{Attempt, Evaluated, Memory};
use super::evaluator::Evaluator;
use super::finish_line::FinishLine;
use super::log::{self, StallLog};
use super::unseen::{self, LastSeen};
use crate::base::clock::Now;
use crate::base::failure::{Cause, Failure};
use crate::base::mutex::lock;
use crate::base::text::span;
use crate::config::Config;
use crate::model::setup::Setup;
use crate::outputs::metrics::Share;
use crate::outputs::state::ClusterState;
use crate::record::fact::Fact;
use crate::rules::finding::Finding;

/// An evaluation that has taken this many times the usual patience is taken to be endless.
const ENDLESS: u32 = 10;

pub enum Order {
    Reconfigure(Box<Setup>, Arc<Config>),
    /// What an earlier daemon had learnt, so long ago.
    Recall(Vec<Fact>, Duration),
    Adopt(Finding, i64),
    EndAsATwinDid(Finding),
    SeriesLeftOut(usize),
}

pub struct Publication {
    pub state: Arc<ClusterState>,
    pub metrics: Arc<Share>,
    /// `None` if no evaluation has ended since the last publication.
    pub facts: Option<Vec<Fact>>,
    pub orders_taken: usize,
}

/// Holds the latest publication until the daemon takes it.
#[derive(Clone)]
pub struct Outlet {
    pub latest: Arc<Mutex<Option<Publication>>>,
    pub news: Arc<Notify>,
}

/// The daemon no longer watches the cluster.
struct Dismissed;

pub struct Supervisor {
    memory: Memory,
    collectors: Collectors,
    evaluator: Evaluator,
    orders: Receiver<Order>,
    orders_taken: usize,
    outlet: Outlet,
    last_seen: Option<LastSeen>,
    log: StallLog,
}

impl Supervisor {
    pub fn new(
        memory: Memory,
        collectors: Collectors,
        evaluator: Evaluator,
        orders: Receiver<Order>,
        outlet: Outlet,
    ) -> Self {
        let (orders_taken, last_seen, log) = Default::default();
        Self { memory, collectors, evaluator, orders, orders_taken, outlet, last_seen, log }
    }

    /// Runs until the sender of its orders is dropped.
    pub fn run(mut self) -> Option<()> {
        let mut took = Duration::ZERO;
        loop {
            let began = Instant::now();
            let has_ended_in_time = self.evaluate(took).ok()?;
            took = began.elapsed();
            // Twice an interval, so that a change shows within two: one to read it, and less than one to render it.
            let half = self.interval() / 2;
            let rest = if self.is_starting() { half.min(Duration::from_secs(1)) } else { half };
            self.rest(if has_ended_in_time { rest.max(took) } else { Duration::ZERO }).ok()?;
        }
    }

    fn interval(&self) -> Duration {
        self.collectors.watch.setup.interval
    }

    fn is_starting(&self) -> bool {
        !self.memory.monitor.state().settled && !self.log.is_stalled()
    }

    /// False if it was overdue. One that is merely slow is given twice what the last one took, and so ends in time.
    fn evaluate(&mut self, last_took: Duration) -> Result<bool, Dismissed> {
        self.collectors.keep_running();
        let usual = (self.evaluator.method.patience)(self.interval());
        let (began, finish_line) = (Instant::now(), FinishLine::default());
        let result = self.evaluator.begin(Attempt {
            memory: self.memory.clone(),
            watch: self.collectors.watch.clone(),
            collectors: self.collectors.handle.clone(),
            finish_line: finish_line.clone(),
        });
        match finish_line.wait_for(&result, (last_took * 2).clamp(usual, usual * ENDLESS), usual) {
            Ok(evaluated) => self.accept(evaluated),
            Err(RecvTimeoutError::Disconnected) => {
                self.stall(Cause::Panic, "panics, which is a bug in replwatch")
            }
            Err(RecvTimeoutError::Timeout) => loop {
                self.stall(Cause::Timeout, &format!("takes longer than {}", span(usual)));
                self.rest(self.interval() / 2)?;
                let has_ended = !matches!(result.try_recv(), Err(TryRecvError::Empty));
                if has_ended || (began.elapsed() > usual * ENDLESS && self.evaluator.abandon()) {
                    return Ok(false);
                }
            },
        }
        Ok(true)
    }

    fn accept(&mut self, Evaluated { memory, state, metrics, facts, transitions }: Evaluated) {
        self.memory = memory;
        self.last_seen = Some(LastSeen { at: state.evaluated, servers: state.snapshot.addresses().to_vec() });
        self.log.recovered(state.name());
        transitions.iter().for_each(log::transition);
        self.publish(state, metrics, Some(facts));
    }

    fn stall(&mut self, cause: Cause, what: &str) {
        let (watch, cluster) = (&self.collectors.watch, &self.collectors.watch.setup.cluster.name);
        let failure = Failure::new(
            cause,
            format!("The evaluation of {cluster} {what}, so nothing is known of that cluster."),
        );
        self.log.stalled(cluster, &failure);
        let transitions = self.memory.monitor.step_unseen(&failure, Now::read());
        transitions.iter().for_each(log::transition);
        let (state, metrics) =
            unseen::publication(&self.memory, watch, self.last_seen.as_ref(), Some(failure));
        unseen::record(&self.memory, &state, &transitions);
        self.publish(state, metrics, None);
    }

    fn publish(&self, state: ClusterState, metrics: Share, facts: Option<Vec<Fact>>) {
        let (state, metrics, orders_taken) = (Arc::new(state), Arc::new(metrics), self.orders_taken);
        let _untaken = lock(&self.outlet.latest).replace(Publication { state, metrics, facts, orders_taken });
        self.outlet.news.notify_one();
    }

    /// Takes orders meanwhile. A new configuration ends the rest.
    fn rest(&mut self, time: Duration) -> Result<(), Dismissed> {
        let mut until = Instant::now() + time;
        loop {
            let order = match self.orders.recv_timeout(until.saturating_duration_since(Instant::now())) {
                Ok(order) => order,
                Err(RecvTimeoutError::Timeout) => return Ok(()),
                Err(RecvTimeoutError::Disconnected) => return Err(Dismissed),
            };
            if matches!(order, Order::Reconfigure(..)) {
                until = Instant::now();
            }
            self.obey(order);
            self.orders_taken += 1;
        }
    }

    fn obey(&mut self, order: Order) {
        let Memory { monitor, learnt, .. } = &mut self.memory;
        match order {
            Order::Reconfigure(setup, config) => {
                monitor.reconfigure(Setup::clone(&setup), config);
                if *setup != self.collectors.watch.setup {
                    learnt.keep_to(&setup);
                    self.collectors.replace(*setup, learnt);
                }
            }
            Order::Recall(facts, downtime) => learnt.restore(facts, downtime, monitor, Now::read()),
            Order::Adopt(finding, starts_at) => monitor.adopt(finding, starts_at),
            Order::EndAsATwinDid(finding) => monitor.end_as_a_twin_did(&finding),
            Order::SeriesLeftOut(series) => monitor.series_left_out = series,
        }
    }
}
