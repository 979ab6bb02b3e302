//! What happens on a healthy cluster. None of it may page.

use std::ops::Range;

use fastrand::Rng;

use super::recorded::REPLIES;
use super::{HOUR, MINUTE, TICK};
use crate::base::failure::Cause;
use crate::base::parse::four_letter::Answer;
use crate::fixture::{Host, OtherTable, World};
use crate::model::cause::FaultCause;
use crate::model::counters::ErrorCount;
use crate::model::ddl::Tasks;
use crate::model::locks::LockVerdict;
use crate::model::replica::Unfinished;
use crate::model::sends::SendQueue;
use crate::scenarios::schema::{add_inlet, add_view};

/// Where an activity or a fault stands. Times are in seconds.
pub struct Stage {
    pub age: u32,
    pub lasts: u32,
    pub unix_seconds: i64,
}

impl Stage {
    fn left(&self) -> u32 {
        self.lasts - self.age
    }
}

pub struct Activity {
    pub lasts: Range<u32>,
    pub show: fn(&mut World, &Stage),
}

pub const WORKLOADS: &[Activity] = &[
    // What a dropped partition leaves in detached/.
    Activity {
        lasts: 5 * MINUTE..HOUR,
        show: |world, stage| {
            world.on_both(|host| host.set_aside(&["ignored_0_0_2_1"], stage.unix_seconds, false));
        },
    },
    Activity { lasts: 5 * MINUTE..2 * HOUR, show: long_merge },
    Activity { lasts: 5 * MINUTE..2 * HOUR, show: long_mutation },
    Activity {
        lasts: 5 * MINUTE..HOUR,
        show: |world, stage| {
            catch_up(&mut world.r2, stage.age, stage.left());
            world.is_too_far_behind_to_compare = true;
        },
    },
    Activity { lasts: 5 * MINUTE..HOUR, show: |world, stage| world.r1.sends = waiting_sends(stage.left()) },
    Activity { lasts: TICK..2 * MINUTE, show: alter_on_cluster },
    Activity { lasts: 15 * MINUTE..HOUR, show: scratch_table },
    Activity { lasts: MINUTE..15 * MINUTE, show: migration_by_hand },
    Activity { lasts: MINUTE..15 * MINUTE, show: lock_of_an_outdated_part },
    Activity { lasts: 5 * MINUTE..HOUR, show: burst_of_parts },
    Activity { lasts: 20 * MINUTE..2 * HOUR, show: backup },
];

pub const MAINTENANCE: &[Activity] = &[
    Activity { lasts: 4 * MINUTE..20 * MINUTE, show: rolling_restart },
    Activity { lasts: 3 * MINUTE..7 * MINUTE, show: ensemble_restart },
];

/// What people try first.
pub const RESTART_OF_R2: Activity = Activity {
    lasts: 2 * MINUTE..10 * MINUTE,
    show: |world, stage| restart(&mut world.r2, stage.age, stage.lasts, stage.unix_seconds),
};

/// Inserts in flight, short merges, and the odd failed request.
pub fn steady_traffic(host: &mut Host, rng: &mut Rng, unix_seconds: i64) {
    REPLIES.writable.show_on(host, unix_seconds);
    host.entries_behind = rng.u64(0..3);
    host.request_store("read", rng.u64(0..3), 0);
    host.request_store("write", rng.u64(0..3), 0);
    match rng.u32(0..10) {
        0 | 1 => {
            host.enqueue("GET_PART", rng.u32(0..2), "", "");
            host.multiply_entries(rng.u32(1..6));
            host.state.absolute_delay = host.state.oldest_entry_seconds.into();
        }
        2 => {
            host.enqueue("MERGE_PARTS", rng.u32(0..TICK), "", "");
            host.has_worked_on("all_1_1_0", rng.u64(1..1 << 30));
        }
        3 => host.raise("KEEPER_EXCEPTION", "Transaction failed (Node exists)"),
        _ => {}
    }
}

fn long_merge(world: &mut World, stage: &Stage) {
    world.on_both(|host| {
        host.enqueue("MERGE_PARTS", stage.age, "", "");
        host.has_worked_on("all_1_1_0", u64::from(stage.age + 1) << 20);
    });
}

fn long_mutation(world: &mut World, stage: &Stage) {
    let parts_left = 1 + stage.left() / (40 * MINUTE);
    world.on_both(|host| {
        host.mutation = Some(Unfinished {
            age_seconds: stage.age.into(),
            parts_left: parts_left.into(),
            count: 1,
            ..Unfinished::default()
        });
        host.enqueue("MUTATE_PART", stage.age, "", "");
        host.multiply_entries(parts_left);
        let part = format!("all_{parts_left}_{parts_left}_0_9");
        host.has_worked_on(&part, u64::from(stage.age + 1) << 20);
        host.execute(&part, stage.age);
    });
}

/// A part a second, in no order, so the oldest is the last to arrive.
fn catch_up(host: &mut Host, age: u32, left: u32) {
    host.enqueue("GET_PART", age, "", "because 16 fetches already executing, max 16");
    host.multiply_entries(left);
    (host.state.inserts_in_queue, host.state.absolute_delay) = (left, age.into());
    host.has_worked_on(&format!("all_{left}_{left}_0"), 1000);
}

fn alter_on_cluster(world: &mut World, stage: &Stage) {
    world.r2.znodes.metadata_version = Some(0);
    world.r2.enqueue("ALTER_METADATA", stage.age, "", "");
    world.ddl = waiting_task(stage.age);
}

/// A server keeps the error of a failed send until the whole queue is sent.
pub fn waiting_sends(files: u32) -> Vec<SendQueue> {
    let (destination, error) = ("shard2_replica1".to_owned(), "Code: 252. Too many parts".to_owned());
    vec![SendQueue { destination, error, files: files.into(), ..SendQueue::default() }]
}

pub fn waiting_task(age_seconds: u32) -> Tasks {
    Tasks {
        oldest: "query-0000000007".to_owned(),
        waiting_hosts: vec!["ch2:9000".to_owned()],
        age_seconds: age_seconds.into(),
        unfinished: 1,
        ..Tasks::default()
    }
}

/// It is created on one server and then the other, and dropped without SYNC.
fn scratch_table(world: &mut World, stage: &Stage) {
    let is_dropped = stage.left() <= 8 * MINUTE;
    for (host, created_at) in [(&mut world.r1, 0), (&mut world.r2, 2 * TICK)] {
        if stage.age >= created_at {
            let mut other = OtherTable::beside(host, "scratch");
            if stage.age == created_at {
                // A new replica is marked as lost until it has cloned.
                (other.state.is_readonly, other.znodes.is_active, other.znodes.is_lost) = (true, false, true);
            }
            (other.drop_is_pending, other.znodes.is_active) =
                (is_dropped, other.znodes.is_active && !is_dropped);
            host.other_table = Some(other);
        }
    }
}

/// A view is created on one server, and some minutes later on the other.
fn migration_by_hand(world: &mut World, stage: &Stage) {
    add_inlet(world);
    add_view(&mut world.r1, stage.unix_seconds as u32 - stage.age, 1);
}

fn lock_of_an_outdated_part(world: &mut World, stage: &Stage) {
    world.list_lock("r2", LockVerdict::Suspect, Some(FaultCause::PartGone));
    world.locks.listed[0].czxid = stage.unix_seconds - i64::from(stage.age);
}

/// Nearly to the limit, and merged away.
fn burst_of_parts(world: &mut World, stage: &Stage) {
    world.on_both(|host| _ = host.room.hold_parts(300 + 2600 * stage.left() / stage.lasts));
}

/// It takes most of what is free in twenty minutes, and keeps it until it has been uploaded.
fn backup(world: &mut World, stage: &Stage) {
    world.r2.room.free_bytes -= u64::from(stage.age.min(20 * MINUTE) / 2) << 30;
}

fn rolling_restart(world: &mut World, stage: &Stage) {
    let half = stage.lasts / 2;
    let (host, age) =
        if stage.age < half { (&mut world.r1, stage.age) } else { (&mut world.r2, stage.age - half) };
    restart(host, age, half, stage.unix_seconds);
}

/// Down for a fifth of the time, loading for two, and catching up for the rest.
fn restart(host: &mut Host, age: u32, lasts: u32, unix_seconds: i64) {
    match age * 5 / lasts {
        0 => crash(host, unix_seconds),
        1 | 2 => load(host, unix_seconds),
        _ => catch_up(host, age, lasts.saturating_sub(age) + 1),
    }
}

pub fn crash(host: &mut Host, unix_seconds: i64) {
    host.stop();
    host.info.started_unix = unix_seconds;
    host.store.clear();
    host.errors.values_mut().for_each(|error| *error = ErrorCount::default());
    host.other_table.iter_mut().for_each(|other| other.znodes.is_active = false);
}

pub fn load(host: &mut Host, unix_seconds: i64) {
    REPLIES.starting.show_on(host, unix_seconds);
    if let Some(other) = &mut host.other_table {
        (other.state.is_readonly, other.znodes.is_active) = (true, false);
    }
}

/// Each member in turn. The leader is last, and sessions break while the others elect.
fn ensemble_restart(world: &mut World, stage: &Stage) {
    let third = stage.lasts.div_ceil(3);
    let member = 2 - stage.age / third;
    world.members[member as usize] = None;
    if let Some(Answer::Serving(leader)) = &mut world.members[0] {
        leader.synced_followers = Some(1.0);
    }
    if member == 0 && stage.age % third < 2 * TICK {
        lose_quorum(world, stage);
    }
}

pub fn lose_quorum(world: &mut World, stage: &Stage) {
    world.members = [None, None, Some(Answer::NotServing)];
    for collector in ["znodes", "locks", "ddl", "databases"] {
        world.fail(collector, Cause::NoSession);
    }
    world.on_both(|host| {
        host.has_session = false;
        REPLIES.session_expired.show_on(host, stage.unix_seconds);
        host.raise("KEEPER_EXCEPTION", "Coordination error: Connection loss");
    });
}
