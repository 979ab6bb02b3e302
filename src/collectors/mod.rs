//! Collectors ask a source and return typed data. The scheduler supplies everything else.
//!
//! To add one: write its file, declare the module, and add a line to the list below.

pub mod broken_parts;
pub mod counters;
pub mod databases;
pub mod ddl;
pub mod discovery;
pub mod members;
pub mod mutations;
pub mod origins;
pub mod queue;
pub mod replicas;
pub mod server;
pub mod sessions;
pub mod settings;
pub mod store_probe;
pub mod topology;
pub mod znodes;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::audits;
use crate::failure::Failure;
use crate::hash::hash;
use crate::scheduler::{Job, Runner};
use crate::snapshot::{Address, ByTable, Health, Readings};
use crate::watch::{Poll, Setup};

pub trait Collector: Default + Send + 'static {
    type Output: Send + Sync + 'static;
    const SCOPE: Scope;
    const STAGE: Stage;
    /// Whether the second sample of `check` polls again.
    const SAMPLED_TWICE: bool = true;

    /// `None` if this target is not polled at all.
    fn period(setup: &Setup, _target: &str) -> Option<Duration> {
        Some(setup.interval)
    }

    /// A change in this value brings the next poll forward.
    fn trigger(snapshot: &Snapshot, target: &str) -> u64 {
        server_run(snapshot, target)
    }

    /// A backstop for the whole poll. Each request has its own `timeout`.
    fn deadline(setup: &Setup) -> Duration {
        setup.timeout * 4
    }

    /// What a successful poll could not see.
    fn gap(_output: &Self::Output) -> Option<Failure> {
        None
    }

    fn collect(&mut self, poll: Poll<'_>) -> impl Future<Output = Result<Self::Output, Failure>> + Send;
}

/// The deadline of collectors that the read budget paces.
pub const PACED: Duration = Duration::from_secs(24 * 3600);

/// Changes when a server goes down, comes back or restarts.
pub fn server_run(snapshot: &Snapshot, server: &str) -> u64 {
    hash(snapshot.server.current(server).map(|info| info.started_unix))
}

/// A row about one table.
#[derive(Deserialize)]
pub struct OfTable<T> {
    pub database: String,
    pub table: String,
    #[serde(flatten)]
    pub value: T,
}

impl<T: Default> FromIterator<OfTable<T>> for ByTable<T> {
    fn from_iter<I: IntoIterator<Item = OfTable<T>>>(rows: I) -> Self {
        let mut all = Self::default();
        rows.into_iter().for_each(|row| *all.entry(&row.database, &row.table) = row.value);
        all
    }
}

/// What a collector's targets are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    Cluster,
    /// Every URL, though two may lead to one server.
    Address,
    Server,
    Ensemble,
    Member,
    Store,
}

impl Scope {
    pub fn targets(self, setup: &Setup, snapshot: &Snapshot) -> Vec<String> {
        match self {
            Self::Cluster => vec![setup.cluster.name.clone()],
            Self::Address => snapshot.addresses().iter().map(|address| address.name.clone()).collect(),
            Self::Server => snapshot.servers().map(|server| server.name().to_owned()).collect(),
            Self::Ensemble => snapshot.ensembles(setup).into_iter().map(str::to_owned).collect(),
            Self::Member => setup.members().map(|(_, member)| member.to_owned()).collect(),
            Self::Store => setup.cluster.object_stores.iter().map(|store| store.name.clone()).collect(),
        }
    }
}

/// A collector may build on what earlier stages have read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::VariantArray)]
pub enum Stage {
    Discovery,
    Reach,
    State,
    Detail,
    Identity,
    Znodes,
    Audit,
}

/// One collector's health for one target.
#[derive(Clone, Copy)]
pub struct HealthEntry<'a> {
    pub collector: &'static str,
    pub scope: Scope,
    pub stage: Stage,
    pub target: &'a str,
    pub health: &'a Health,
}

macro_rules! collectors {
    ($($name:ident: $collector:ty,)*) => {
        /// The latest readings, in one field for each collector.
        #[derive(Clone, Debug, Default, Serialize, Deserialize)]
        pub struct Snapshot {
            pub configured: Vec<Address>,
            $(pub $name: Readings<<$collector as Collector>::Output>,)*
        }

        impl Snapshot {
            pub fn health(&self) -> impl Iterator<Item = HealthEntry<'_>> {
                std::iter::empty()$(.chain(self.$name.0.iter().map(|(target, reading)| HealthEntry {
                    collector: stringify!($name),
                    scope: <$collector>::SCOPE,
                    stage: <$collector>::STAGE,
                    target,
                    health: &reading.health,
                })))*
            }
        }

        pub fn all() -> Vec<Box<dyn Job>> {
            vec![$(Box::new(Runner {
                name: stringify!($name),
                collector: <$collector>::default(),
                readings: |snapshot| &mut snapshot.$name,
            }),)*]
        }
    };
}

collectors! {
    discovery: discovery::Discovery,
    server: server::Server,
    members: members::Members,
    store_probe: store_probe::StoreProbe,
    replicas: replicas::Replicas,
    counters: counters::Counters,
    topology: topology::Topology,
    queue: queue::Queue,
    sessions: sessions::Sessions,
    settings: settings::Settings,
    mutations: mutations::Mutations,
    broken_parts: broken_parts::BrokenParts,
    origins: origins::Origins,
    znodes: znodes::ReplicaFlags,
    ddl: ddl::Ddl,
    databases: databases::Databases,
    locks: audits::locks::LockScan,
    object_sample: audits::objects::ObjectSample,
    data_scan: audits::objects::DataScan,
}
