//! Each fault: the page that it must raise, how soon, and how it wavers.

use super::recorded::REPLIES;
use super::routine::{Stage, crash, load, lose_quorum, waiting_sends, waiting_task};
use super::{MINUTE, TICK};
use crate::base::failure::{Cause, Failure};
use crate::fixture::{Host, PATH, Store, World};
use crate::model::cause::FaultCause;
use crate::model::ddl::NextStatement;
use crate::model::locks::LockVerdict;
use crate::model::mark::Mark;
use crate::model::replica::Unfinished;
use crate::model::task_key;
use crate::scenarios::schema::{never_create_on_r2, read_through_two_shards};

type Show = fn(&mut World, &Stage);

#[derive(Clone, Copy)]
pub enum Wavering {
    /// It holds for at least half of the time.
    ComesAndGoes,
    /// The same, and this shows in between.
    AlternatesWith(Show),
    /// It stays, while other entries of its queue come and go.
    QueueJitters,
    /// It stays, while this collector fails a fifth of the time.
    SightFlickers(&'static str),
}

pub struct Fault {
    pub alert: &'static str,
    /// Seconds until it passes its rule's threshold.
    pub ripens: u32,
    pub wavering: Wavering,
    pub show: Show,
}

impl Fault {
    /// Only a daemon that saw it begin can tell it in time, so no daemon restarts until it has paged.
    pub fn needs_memory(&self) -> bool {
        ["ClickHouseNoActiveReplica", "ClickHouseZeroCopyStaleLocks", "ClickHouseDiskFilling"]
            .contains(&self.alert)
    }
}

const fn comes_and_goes(alert: &'static str, show: Show) -> Fault {
    Fault { alert, ripens: 0, wavering: Wavering::ComesAndGoes, show }
}

const fn stays(alert: &'static str, ripens: u32, collector: &'static str, show: Show) -> Fault {
    Fault { alert, ripens, wavering: Wavering::SightFlickers(collector), show }
}

const fn in_the_queue(alert: &'static str, ripens: u32, show: Show) -> Fault {
    Fault { alert, ripens, wavering: Wavering::QueueJitters, show }
}

pub const FAULTS: &[Fault] = &[
    Fault {
        wavering: Wavering::AlternatesWith(|world, stage| load(&mut world.r2, stage.unix_seconds)),
        ..comes_and_goes("ClickHouseNodeUnreachable", |world, stage| crash(&mut world.r2, stage.unix_seconds))
    },
    comes_and_goes("ClickHouseClusterUnreachable", |world, _| {
        world.on_both(|host| host.failure = Some(Cause::Unreachable));
    }),
    comes_and_goes("ReplwatchBlind", |world, _| world.r2.failure = Some(Cause::AuthFailed)),
    comes_and_goes("ClickHouseKeeperUnavailable", lose_quorum),
    comes_and_goes("ClickHouseKeeperDegraded", |world, _| world.members[2] = None),
    comes_and_goes("ClickHouseReplicaReadOnly", |world, _| world.r2.refuse_writes()),
    comes_and_goes("ClickHouseNoLeader", |world, _| world.on_both(|host| host.state.is_leader = false)),
    comes_and_goes("ClickHouseReplicationErrors", |world, _| world.r2.raise("CHECKSUM_DOESNT_MATCH", "")),
    comes_and_goes("ClickHouseObjectStoreErrors", |world, _| {
        (0..3).for_each(|_| world.r2.request_store("write", 100, 0));
        world.r2.raise("S3_ERROR", "Access Denied");
    }),
    comes_and_goes("ClickHouseObjectStoreUnavailable", |world, _| {
        world
            .stores
            .values_mut()
            .for_each(|store| store.probe = Err(Failure::new(Cause::Denied, "access denied")));
    }),
    comes_and_goes("ClickHouseDatabaseReplicaUnhealthy", |world, _| world.database_replica.active = false),
    stays("ClickHouseDatabaseReplicaUnhealthy", 10 * MINUTE, "databases", |world, stage| {
        let due_since_unix_millis = (stage.unix_seconds - i64::from(stage.age)) * 1000;
        world.database_replica.entries_behind = 1;
        world.database_replica.next_statement =
            Some(NextStatement { znode: "/d/log/query-4".to_owned(), due_since_unix_millis });
    }),
    stays("ClickHouseReplicaInactive", 0, "znodes", |world, _| world.r2.forget_table()),
    stays("ClickHouseNoActiveReplica", 0, "znodes", |world, _| world.on_both(Host::forget_table)),
    stays("ClickHouseReplicaLost", 0, "znodes", |world, _| {
        world.r2.forget_table();
        world.r2.mark_lost();
    }),
    stays("ClickHouseAllReplicasLost", 0, "znodes", |world, _| {
        world.on_both(Host::refuse_writes);
        world.on_both(Host::mark_lost);
    }),
    stays("ClickHouseMetadataMismatch", 0, "queue", |world, _| world.r2.znodes.metadata_version = Some(0)),
    stays("ClickHouseSplitBrain", 0, "replicas", |world, _| {
        world.r2.state.zookeeper_path = "/clickhouse/tables/2/t".into();
    }),
    stays("ClickHouseSchemaDrift", 10 * MINUTE, "settings", |world, stage| {
        never_create_on_r2(world);
        world.r1.settings.changed_unix = stage.unix_seconds as u32 - stage.age;
    }),
    stays("ClickHouseShardsOverlap", 0, "settings", |world, _| read_through_two_shards(world)),
    stays("ClickHouseDDLStuck", 30 * MINUTE, "ddl", |world, stage| world.ddl = waiting_task(stage.age)),
    stays("ClickHouseDistributedSendsStuck", 0, "sends", |world, stage| {
        world.r1.sends = waiting_sends(1 + stage.age);
    }),
    stays("ClickHouseTooManyZnodes", 0, "znodes", |world, _| world.swept.children.block_numbers = 30_000),
    stays("ClickHouseMutationStuck", 30 * MINUTE, "mutations", |world, stage| {
        let fail_reason = REPLIES.mutation_fails.exception.clone();
        world.r2.mutation =
            Some(Unfinished { age_seconds: stage.age.into(), fail_reason, ..Unfinished::default() });
    }),
    stays("ClickHouseZeroCopyStaleLocks", 20 * MINUTE, "locks", |world, _| {
        world.list_lock("r2", LockVerdict::Suspect, Some(FaultCause::PartGone));
    }),
    stays("ClickHouseZeroCopyMissingLocks", 0, "locks", |world, _| {
        world.locks.missing = vec![world.r2.shared_part()];
    }),
    stays("ClickHouseReplicasDiverged", 0, "verification", |world, _| {
        world.make_r2_differ(FaultCause::MissingBlocks);
    }),
    stays("ClickHouseObjectsMissing", 0, "object_sample", |world, _| {
        world.stores.values_mut().for_each(|store| store.missing = vec![Store::missing_part()]);
    }),
    stays("ClickHouseRowsDetached", 0, "broken_parts", |world, stage| {
        let written_unix = stage.unix_seconds - i64::from(stage.age);
        world.on_both(|host| host.set_aside(&["ignored_0_5_5_0"], written_unix, true));
    }),
    stays("ClickHouseTableNotLoaded", 0, "loading", |world, _| {
        world.r2.fail_to_load("t", "Code: 231. Suspiciously many (6 parts, 0.00 B in total) broken parts");
    }),
    stays("ClickHouseRecoveryUnfinished", 0, "marks", |world, stage| {
        let stamp = (stage.unix_seconds - i64::from(stage.age)) * 1000;
        world.r1.marks =
            vec![Mark { key: task_key::of_table("default", PATH), title: "d.t".to_owned(), stamp }];
    }),
    comes_and_goes("ClickHouseInsertsRefused", |world, _| world.r2.room.free_bytes = 0),
    stays("ClickHouseInsertsRefused", 0, "part_counts", |world, _| _ = world.r2.room.hold_parts(3000)),
    stays("ClickHouseTooManyParts", 0, "part_counts", |world, _| _ = world.r2.room.hold_parts(2000)),
    stays("ClickHouseDiskFilling", 65 * MINUTE, "disks", |world, stage| {
        // It halves every 45 minutes, and so is always about an hour from full.
        let share_left = 0.5f64.powf(f64::from(stage.age) / f64::from(45 * MINUTE));
        world.r2.room.free_bytes = (world.r2.room.free_bytes as f64 * share_left) as u64;
    }),
    in_the_queue("ClickHouseReplicaLagging", 5 * MINUTE, |world, stage| {
        // The age of an entry is left out, since past its threshold that is a second fault.
        REPLIES.fetch_postponed.show_on(&mut world.r2, 0);
        world.r2.state.absolute_delay = stage.age.into();
    }),
    in_the_queue("ClickHouseQueueStuck", 30 * MINUTE, |world, stage| {
        REPLIES.fetch_fails.show_on(&mut world.r2, stage.age);
    }),
    in_the_queue("ClickHouseQueueStuck", 30 * MINUTE, |world, stage| {
        REPLIES.merge_postponed.show_on(&mut world.r2, stage.age);
        world.r2.has_worked_on("all_7_9_1", u64::from(stage.age + 1) << 20);
    }),
    in_the_queue("ClickHouseQueueBacklog", 0, |world, stage| {
        world.r2.state.queue_size = 150 + stage.age / TICK
    }),
];
