//! The latest result of every collector, or why there is none. It clones cheaply, and serializes.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::collector::CollectorId;
use super::counters::ServerCounters;
use super::ddl::{DatabaseReplica, Tasks};
use super::lead::Lead;
use super::loading::LoadFailure;
use super::locks::LockScan;
use super::objects::{BucketScan, MissingPart, Sample};
use super::reading::{ByTable, Health, Reading, Readings};
use super::recovery::Recovery;
use super::replica::{Broken, ServerReplicas, TableQueue, Unfinished};
use super::row_check::RowChecks;
use super::sends::SendQueue;
use super::server::{Address, Clusters, Discovered, EnsembleComparison, ServerInfo};
use super::settings::ServerSettings;
use super::store::Probe;
use super::verification::Verification;
use super::writes::{CrowdedTables, Storage};
use super::znodes::EnsembleZnodes;
use crate::base::parse::four_letter::Answer;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Snapshot {
    pub configured: Vec<Address>,
    /// One for each subject of an adopted alert, for as long as that alert lasts.
    pub leads: BTreeSet<Lead>,
    pub discovery: Readings<Discovered>,
    pub server: Readings<ServerInfo>,
    pub members: Readings<Answer>,
    pub store_probe: Readings<Probe>,
    pub replicas: Readings<ServerReplicas>,
    pub counters: Readings<ServerCounters>,
    pub topology: Readings<Clusters>,
    pub queue: Readings<ByTable<TableQueue>>,
    /// Whether each session works, by the server's name for the ensemble.
    pub sessions: Readings<BTreeMap<String, bool>>,
    pub settings: Readings<ServerSettings>,
    pub mutations: Readings<ByTable<Unfinished>>,
    pub broken_parts: Readings<ByTable<Broken>>,
    pub loading: Readings<Vec<LoadFailure>>,
    pub marks: Readings<Vec<Recovery>>,
    pub sends: Readings<ByTable<Vec<SendQueue>>>,
    pub disks: Readings<Storage>,
    pub part_counts: Readings<CrowdedTables>,
    pub origins: Readings<EnsembleComparison>,
    pub znodes: Readings<EnsembleZnodes>,
    pub ddl: Readings<Tasks>,
    pub databases: Readings<Vec<DatabaseReplica>>,
    pub locks: Readings<LockScan>,
    pub object_sample: Readings<Sample>,
    pub data_scan: Readings<BucketScan>,
    pub verification: Readings<Verification>,
    /// Empty, except in `verify --rows`.
    pub row_checks: RowChecks,
}

/// One collector's health for one target.
#[derive(Clone, Copy)]
pub struct HealthEntry<'a> {
    pub collector: CollectorId,
    pub target: &'a str,
    pub health: &'a Health,
}

impl Snapshot {
    /// Every server to watch: the configured ones, until discovery has answered.
    pub fn addresses(&self) -> &[Address] {
        self.discovery.only().and_then(Reading::remembered).map_or(&self.configured, |found| &found.servers)
    }

    /// Every part that is known to miss objects, once for each server that has it.
    pub fn parts_missing_objects(&self) -> Vec<&MissingPart> {
        let mut parts = BTreeMap::new();
        let sampled = self.object_sample.each_current().flat_map(|(_, _, sample)| &sample.missing);
        // Once a sample has taken a scan's findings over, it has the later word on them.
        let scans = self.data_scan.each_current().filter(|(store, _, scan)| {
            self.object_sample.remembered(store).is_none_or(|sample| sample.follows_scan != Some(scan.at))
        });
        for found in sampled.chain(scans.flat_map(|(_, _, scan)| &scan.missing)) {
            parts.insert((&found.store, &found.database, &found.table, &found.part, &found.server), found);
        }
        parts.into_values().collect()
    }

    pub fn health(&self) -> impl Iterator<Item = HealthEntry<'_>> {
        fn of<T>(collector: CollectorId, readings: &Readings<T>) -> impl Iterator<Item = HealthEntry<'_>> {
            readings.0.iter().map(move |(target, reading)| HealthEntry {
                collector,
                target,
                health: &reading.health,
            })
        }
        of(CollectorId::Discovery, &self.discovery)
            .chain(of(CollectorId::Server, &self.server))
            .chain(of(CollectorId::Members, &self.members))
            .chain(of(CollectorId::StoreProbe, &self.store_probe))
            .chain(of(CollectorId::Replicas, &self.replicas))
            .chain(of(CollectorId::Counters, &self.counters))
            .chain(of(CollectorId::Topology, &self.topology))
            .chain(of(CollectorId::Queue, &self.queue))
            .chain(of(CollectorId::Sessions, &self.sessions))
            .chain(of(CollectorId::Settings, &self.settings))
            .chain(of(CollectorId::Mutations, &self.mutations))
            .chain(of(CollectorId::BrokenParts, &self.broken_parts))
            .chain(of(CollectorId::Loading, &self.loading))
            .chain(of(CollectorId::Marks, &self.marks))
            .chain(of(CollectorId::Sends, &self.sends))
            .chain(of(CollectorId::Disks, &self.disks))
            .chain(of(CollectorId::PartCounts, &self.part_counts))
            .chain(of(CollectorId::Origins, &self.origins))
            .chain(of(CollectorId::Znodes, &self.znodes))
            .chain(of(CollectorId::Ddl, &self.ddl))
            .chain(of(CollectorId::Databases, &self.databases))
            .chain(of(CollectorId::Locks, &self.locks))
            .chain(of(CollectorId::ObjectSample, &self.object_sample))
            .chain(of(CollectorId::DataScan, &self.data_scan))
            .chain(of(CollectorId::Verification, &self.verification))
    }
}
