use super::{POLLS, R2, alert, has_ended};
use crate::fixture::{Fixture, PATH, START_UNIX_MILLIS, World};
use crate::model::cause::FaultCause;
use crate::model::locks::{ExclusiveLock, LockVerdict};

const STALE: &str = "ClickHouseZeroCopyStaleLocks";

fn leak(world: &mut World) {
    world.list_lock("r2", LockVerdict::Suspect, Some(FaultCause::PartGone));
}

#[test]
fn stale_locks() {
    alert(STALE, R2).seen_by("locks").holds_because("part_gone", leak);
    alert(STALE, &[("database", "d"), ("table", "t"), ("zookeeper_path", PATH), ("replica", "r9")])
        .seen_by("locks")
        .holds_because("replica_gone", |world| {
            world.list_lock("r9", LockVerdict::Suspect, Some(FaultCause::ReplicaGone))
        });
    alert(STALE, &[("table", "id"), ("zookeeper_path", "/clickhouse/zero_copy/id"), ("replica", "r2")])
        .seen_by("locks")
        .holds_because("table_gone", |world| {
            world.locks.database.clear();
            (world.locks.table, world.locks.path) = ("id".to_owned(), "/clickhouse/zero_copy/id".to_owned());
            world.list_lock("r2", LockVerdict::Suspect, Some(FaultCause::TableGone));
        });
    alert(STALE, R2).ignores(|world| world.list_lock("r2", LockVerdict::InUse, None));
    alert(STALE, R2).ignores(|world| world.list_lock("r2", LockVerdict::Unexplained, None));
}

#[test]
fn a_lock_is_stale_only_after_one_unbroken_grace() {
    let alert = alert(STALE, R2);
    assert!(alert.find(&Fixture::healthy().after(POLLS - 1, leak)).is_none());
    alert.ignores(|world| {
        if world.polls % 2 == 1 { leak(world) } else { world.list_lock("r2", LockVerdict::Unexplained, None) }
    });
    // The same path, created anew.
    alert.ignores(|world| {
        leak(world);
        world.locks.listed[0].czxid = world.polls.into();
    });
}

#[test]
fn a_stale_lock_whose_holder_goes_out_of_sight_does_not_resolve() {
    let faulty = Fixture::healthy().after(POLLS, leak);
    let finding = alert(STALE, R2).expect_in(&faulty);
    assert!(!has_ended(
        &finding,
        &faulty.after(1, |world| world.list_lock("r2", LockVerdict::Unexplained, None))
    ));
}

#[test]
fn missing_locks() {
    let alert = alert("ClickHouseZeroCopyMissingLocks", R2).seen_by("locks");
    let unlock = |world: &mut World| world.locks.missing = vec![world.r2.shared_part()];
    let finding = alert.holds(unlock);
    let unread = |world: &mut World| {
        world.locks.missing.clear();
        world.locks.unread_replicas = vec!["r2".to_owned()];
    };
    alert.ignores(unread);
    assert!(!has_ended(&finding, &Fixture::healthy().after(1, unlock).after(1, unread)));
}

#[test]
fn disabled_while_shared() {
    let alert = alert("ClickHouseZeroCopyDisabledWhileShared", R2).seen_by("locks");
    alert.holds(|world| world.locks.disabled = vec![world.r2.shared_part()]);
    // The setting is off, and nothing is shared.
    alert.ignores(|world| world.r2.settings.remote = Some(Box::default()));
}

#[test]
fn merge_lock_stuck() {
    let lock = |minutes_old: i64, work_bytes: Option<u64>| ExclusiveLock {
        path: "/clickhouse/zero_copy/id/all_1_2_1/part_exclusive_lock".to_owned(),
        part: "all_1_2_1".to_owned(),
        holder: "r2".to_owned(),
        czxid: 9,
        created_unix_millis: START_UNIX_MILLIS - minutes_old * 60_000,
        holder_was_read: true,
        work_bytes,
        is_moving: false,
    };
    let alert = alert("ClickHouseZeroCopyMergeLockStuck", R2).seen_by("locks");
    let finding = alert.holds(|world| world.locks.exclusive = vec![lock(61, None)]);
    let moving = |world: &mut World| {
        world.locks.exclusive = vec![ExclusiveLock { is_moving: true, ..lock(61, Some(world.polls.into())) }];
    };
    alert.ignores(moving);
    assert!(!has_ended(&finding, &Fixture::healthy().after(POLLS, moving)), "a move may be hung");
    alert.holds(|world| world.locks.exclusive = vec![lock(61, Some(1000))]);
    alert.ignores(|world| world.locks.exclusive = vec![lock(55, None)]);
    alert.ignores(|world| world.locks.exclusive = vec![lock(61, Some(world.polls.into()))]);
    alert.ignores(|world| {
        world.locks.exclusive = vec![ExclusiveLock { holder_was_read: false, ..lock(61, None) }]
    });
}
