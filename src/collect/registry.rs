//! Every collector, with its place in the snapshot.

use super::collectors::{
    broken_parts, counters, databases, ddl, discovery, disks, loading, marks, members, mutations, origins,
    part_counts, queue, replicas, sends, server, sessions, settings, store_probe, topology,
};
use super::job::{Job, Runner};
use super::{locks, objects, verification, znodes};

pub fn all_jobs() -> Vec<Box<dyn Job>> {
    vec![
        Runner::<discovery::Discovery>::boxed(|snapshot| &mut snapshot.discovery),
        Runner::<server::Server>::boxed(|snapshot| &mut snapshot.server),
        Runner::<members::Members>::boxed(|snapshot| &mut snapshot.members),
        Runner::<store_probe::StoreProbe>::boxed(|snapshot| &mut snapshot.store_probe),
        Runner::<replicas::Replicas>::boxed(|snapshot| &mut snapshot.replicas),
        Runner::<counters::Counters>::boxed(|snapshot| &mut snapshot.counters),
        Runner::<topology::Topology>::boxed(|snapshot| &mut snapshot.topology),
        Runner::<queue::Queue>::boxed(|snapshot| &mut snapshot.queue),
        Runner::<sessions::Sessions>::boxed(|snapshot| &mut snapshot.sessions),
        Runner::<settings::Settings>::boxed(|snapshot| &mut snapshot.settings),
        Runner::<mutations::Mutations>::boxed(|snapshot| &mut snapshot.mutations),
        Runner::<broken_parts::BrokenParts>::boxed(|snapshot| &mut snapshot.broken_parts),
        Runner::<loading::Loading>::boxed(|snapshot| &mut snapshot.loading),
        Runner::<marks::Marks>::boxed(|snapshot| &mut snapshot.marks),
        Runner::<sends::Sends>::boxed(|snapshot| &mut snapshot.sends),
        Runner::<disks::Disks>::boxed(|snapshot| &mut snapshot.disks),
        Runner::<part_counts::PartCounts>::boxed(|snapshot| &mut snapshot.part_counts),
        Runner::<origins::Origins>::boxed(|snapshot| &mut snapshot.origins),
        Runner::<znodes::ReplicaFlags>::boxed(|snapshot| &mut snapshot.znodes),
        Runner::<ddl::Ddl>::boxed(|snapshot| &mut snapshot.ddl),
        Runner::<databases::Databases>::boxed(|snapshot| &mut snapshot.databases),
        Runner::<locks::LockAudit>::boxed(|snapshot| &mut snapshot.locks),
        Runner::<verification::ReplicaComparison>::boxed(|snapshot| &mut snapshot.verification),
        Runner::<objects::ObjectSample>::boxed(|snapshot| &mut snapshot.object_sample),
        Runner::<objects::DataScan>::boxed(|snapshot| &mut snapshot.data_scan),
    ]
}
