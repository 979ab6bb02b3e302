use super::{R2, alert, has_ended};
use crate::fixture::{Fixture, World};
use crate::model::replica::Unfinished;
use crate::model::settings::RemoteSettings;

/// Just past the threshold of 30 minutes.
const OLD: u32 = 1801;

#[test]
fn lagging() {
    let alert = alert("ClickHouseReplicaLagging", R2).seen_by("replicas");
    alert.holds(|world| world.r2.state.absolute_delay = (301 + world.polls * 15).into());
    alert.ignores(|world| world.r2.state.absolute_delay = 300);
    alert.ignores(|world| world.r2.state.absolute_delay = (9000 - world.polls * 100).into());
    // A clone fetches in no order, so its oldest entry ages while its queue drains.
    alert.ignores(|world| {
        world.r2.state.absolute_delay = (9000 + world.polls * 15).into();
        world.r2.enqueue("GET_PART", 9000, "", "");
        world.r2.multiply_entries(900 - world.polls * 10);
    });
    // Until its first queue update, a server reports the Unix time.
    alert.ignores(|world| world.r2.state.absolute_delay = 1_800_000_000);
}

#[test]
fn backlog() {
    let alert = alert("ClickHouseQueueBacklog", R2).seen_by("replicas");
    alert.holds(|world| world.r2.state.queue_size = 101);
    alert.holds(|world| world.r2.state.queue_size += 200);
    alert.ignores(|world| world.r2.state.queue_size = 100);
    alert.ignores(|world| world.r2.state.queue_size = 5000 - world.polls * 10);
}

#[test]
fn a_stuck_queue_has_its_cause() {
    let alert = alert("ClickHouseQueueStuck", R2).seen_by("queue");
    let exceptions = [
        ("no_replica_has_part", "Code: 234. No active replica has part all_1_1_0 or covering part."),
        ("storage_error", "Code: 499. Access Denied. (S3_ERROR)"),
        ("zero_copy_error", "Code: 593. (ZERO_COPY_REPLICATION_ERROR)"),
        ("checksum_mismatch", "Code: 40. Checksums of parts don't match."),
        ("disk_full", "Code: 243. Cannot reserve 1.00 MiB, not enough space."),
        ("other", "Code: 241. Memory limit exceeded."),
    ];
    for (cause, exception) in exceptions {
        alert.holds_because(cause, |world| world.r2.enqueue("GET_PART", OLD, exception, ""));
    }
    alert
        .holds_because("postponed", |world| world.r2.enqueue("MERGE_PARTS", OLD, "", "Merges are cancelled"));
}

#[test]
fn an_old_entry_is_not_stuck_while_work_goes_on() {
    let alert = alert("ClickHouseQueueStuck", R2);
    alert.ignores(|world| world.r2.enqueue("GET_PART", OLD - 1, "Code: 234.", ""));
    alert.ignores(|world| {
        world.r2.enqueue("MERGE_PARTS", OLD, "", "");
        world.r2.work_on("all_1_1_0");
    });
    alert.ignores(|world| {
        world.r2.enqueue("GET_PART", OLD, "", "8 fetches already executing");
        world.r2.multiply_entries(90 - world.polls);
    });
}

#[test]
fn a_peers_merge_is_progress_only_with_zero_copy() {
    let wait_for_peer = |zero_copy: bool| {
        move |world: &mut World| {
            world.r2.settings.remote =
                Some(Box::new(RemoteSettings { zero_copy, ..RemoteSettings::default() }));
            world.r2.enqueue("MERGE_PARTS", OLD, "", "waiting for another replica");
            world.r1.enqueue("MERGE_PARTS", OLD, "", "");
            world.r1.work_on("all_1_1_0");
        }
    };
    let alert = alert("ClickHouseQueueStuck", R2);
    alert.ignores(wait_for_peer(true));
    alert.holds(wait_for_peer(false));
}

#[test]
fn other_work_does_not_hide_an_entry_that_fails() {
    alert("ClickHouseQueueStuck", R2).holds_because("no_replica_has_part", |world| {
        world.r2.enqueue("GET_PART", OLD, "Code: 234.", "");
        world.r2.multiply_entries(90 - world.polls);
        world.r2.work_on("all_1_1_0");
    });
}

#[test]
fn entries_that_come_and_go_are_no_progress() {
    let jitter = |base: u32| {
        move |world: &mut World| {
            world.r2.enqueue("GET_PART", OLD, "", "fetches are cancelled");
            world.r2.state.absolute_delay = (OLD + world.polls * 15).into();
            world.r2.state.queue_size = base + [0, 15, 15, 1][world.polls as usize % 4];
        }
    };
    for (name, base) in
        [("ClickHouseReplicaLagging", 1), ("ClickHouseQueueStuck", 1), ("ClickHouseQueueBacklog", 110)]
    {
        let mut fixture = Fixture::healthy().after(20, jitter(base));
        for _ in 0..20 {
            fixture = fixture.after(1, jitter(base));
            alert(name, R2).expect_in(&fixture);
        }
    }
}

#[test]
fn an_overdue_entry_may_wait_behind_one_as_old() {
    let wait_behind = |age: u32| {
        move |world: &mut World| {
            world.r2.enqueue("MUTATE_PART", OLD, "", "the pool is busy");
            world.r2.execute("all_7_9_1", age);
            world.r2.work_on("all_7_9_1");
        }
    };
    alert("ClickHouseQueueStuck", R2).ignores(wait_behind(OLD));
    alert("ClickHouseQueueStuck", R2).holds(wait_behind(600));
}

#[test]
fn another_merge_of_the_table_is_no_progress() {
    alert("ClickHouseQueueStuck", R2).holds(|world| {
        world.r2.enqueue("MERGE_PARTS", OLD, "", "postponed");
        world.r2.work_on("all_7_9_1");
    });
    alert("ClickHouseMutationStuck", R2).holds_because("no_progress", |world| {
        world.r2.mutation = Some(Unfinished { age_seconds: OLD.into(), ..Unfinished::default() });
        world.r2.enqueue("MUTATE_PART", OLD, "", "postponed");
        world.r2.work_on("all_7_9_1");
    });
}

#[test]
fn mutation_stuck() {
    let mutation = |age_seconds: u32, parts_left: u32, fail_reason: &str| {
        Some(Unfinished {
            id: "0000000001".to_owned(),
            age_seconds: age_seconds.into(),
            parts_left: parts_left.into(),
            fail_reason: fail_reason.to_owned(),
            count: 1,
        })
    };
    let alert = alert("ClickHouseMutationStuck", R2).seen_by("mutations");
    alert.holds_because("failing", |world| world.r2.mutation = mutation(OLD, 5, "Code: 6. Cannot parse"));
    alert.holds_because("no_progress", |world| world.r2.mutation = mutation(OLD, 5, ""));
    alert.ignores(|world| world.r2.mutation = mutation(OLD - 1, 5, "Code: 6. Cannot parse"));
    alert.ignores(|world| world.r2.mutation = mutation(OLD, 50 - world.polls, ""));
    // One large part.
    alert.ignores(|world| {
        world.r2.mutation = mutation(OLD, 1, "");
        world.r2.enqueue("MUTATE_PART", OLD, "", "");
        world.r2.state.part_mutations_in_queue = 1;
        world.r2.work_on("all_1_1_0");
    });
}

#[test]
fn a_clock_that_is_ahead_makes_nothing_old() {
    type Wait = fn(&mut World, u32);
    let waits: [(&str, Wait); 3] = [
        ("ClickHouseReplicaLagging", |world, age| world.r2.state.absolute_delay = age.into()),
        ("ClickHouseQueueStuck", |world, age| world.r2.enqueue("GET_PART", age, "Code: 234.", "")),
        ("ClickHouseMutationStuck", |world, age| {
            world.r2.mutation = Some(Unfinished { age_seconds: age.into(), ..Unfinished::default() });
        }),
    ];
    for (name, wait) in waits {
        let found = |skews: (i64, i64), age| {
            let fixture = Fixture::healthy().after(5, |world| {
                (world.r1.info.clock_skew_seconds, world.r2.info.clock_skew_seconds) = skews;
                wait(world, age);
            });
            alert(name, R2).find(&fixture).is_some()
        };
        assert!(!found((0, 3600), 3605) && !found((-3600, 0), 3605), "{name}");
        assert!(found((0, 3600), 3600 + OLD) && found((3600, 0), OLD) && found((3600, 3600), OLD), "{name}");
    }
}

#[test]
fn a_queue_stays_stuck_while_its_table_is_not_loaded() {
    let stuck = Fixture::healthy().after(3, |world| world.r2.enqueue("GET_PART", OLD, "Code: 234.", ""));
    let finding = alert("ClickHouseQueueStuck", R2).expect_in(&stuck);
    let unloaded = stuck.after(3, |world| {
        world.r2.forget_table();
        world.r2.is_unloaded = true;
    });
    assert!(!has_ended(&finding, &unloaded));
}
