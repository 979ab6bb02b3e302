//! Inserts that are refused, and the warnings before.

use std::time::Duration;

use super::{CH2, POLLS, TABLE, alert, described, has_ended};
use crate::base::failure::Cause;
use crate::fixture::{Fixture, START_UNIX_MILLIS, World};
use crate::model::writes::PendingQuorum;

const REFUSED: &str = "ClickHouseInsertsRefused";
const POLLS_AN_HOUR: u32 = 240;

#[test]
fn a_table_at_either_limit_refuses_inserts() {
    let alert = alert(REFUSED, TABLE).seen_by("part_counts");
    alert.holds_because("too_many_parts", |world| _ = world.r2.room.hold_parts(3000));
    let in_total = alert.holds(|world| world.r2.room.hold_parts(5).in_table = 100_000);
    assert!(in_total.summary.contains("max_parts_in_total"), "{}", in_total.summary);
    alert.ignores(|world| _ = world.r2.room.hold_parts(2999));
    alert.ignores(|world| world.r2.room.hold_parts(4000).limits.in_partition = Some(5000));
    alert.ignores(|world| world.r2.room.hold_parts(4000).partition_bytes = 8000 << 30);
}

#[test]
fn parts_that_do_not_drain_have_a_cause() {
    let alert = alert("ClickHouseTooManyParts", TABLE).seen_by("part_counts");
    let merging = |postponed_because: &'static str| {
        move |world: &mut World| {
            world.r2.room.hold_parts(1500);
            world.r2.enqueue("MERGE_PARTS", 5, "", postponed_because);
            world.r2.state.merges_in_queue = 1;
        }
    };
    alert.holds_because("merges_not_assigned", |world| _ = world.r2.room.hold_parts(1500));
    alert.holds_because("merges_stopped", merging("merges and mutations are cancelled now"));
    alert.holds_because("merges_behind", merging(""));
    alert.ignores(|world| _ = world.r2.room.hold_parts(1499));
    alert.ignores(|world| _ = world.r2.room.hold_parts(2900 - world.polls * 10));

    let rising = Fixture::healthy().after(20, |world| _ = world.r2.room.hold_parts(1590 + world.polls * 10));
    let summary = alert.expect_in(&rising).summary;
    assert!(summary.contains("in about 30m") || summary.contains("in about 31m"), "{summary}");
}

#[test]
fn a_full_disk_is_one_finding_unless_another_volume_has_room() {
    let alert = alert(REFUSED, CH2).seen_by("disks");
    alert.holds_because("disk_full", |world| world.r2.room.free_bytes = 0);
    assert_eq!(described(&Fixture::healthy().after(POLLS, |world| world.r2.room.free_bytes = 0)).len(), 1);
    alert.ignores(|world| (world.r2.room.free_bytes, world.r2.room.is_tiered) = (0, true));
    alert.ignores(|world| world.r2.room.free_bytes = 100 << 20);
    alert.holds_because("disk_full", |world| {
        world.r2.room.free_bytes = 100 << 20;
        world.r2.raise("NOT_ENOUGH_SPACE", "Cannot reserve 200.00 MiB");
    });
}

#[test]
fn a_quorum_that_nobody_is_about_to_meet_refuses_inserts() {
    let wait = |world: &mut World, seconds: u64| {
        world.swept.quorum = Some(Box::new(PendingQuorum {
            part: "all_1_1_0".to_owned(),
            required: 2,
            reached: 1,
            czxid: 7,
            created_unix_millis: START_UNIX_MILLIS,
            seen_for: Duration::from_secs(seconds),
        }));
    };
    let alert = alert(REFUSED, TABLE).seen_by("znodes");
    alert.holds_because("quorum_unsatisfied", |world| wait(world, 15));
    alert.ignores(|world| wait(world, 0));
    alert.ignores(|world| {
        wait(world, 15);
        world.r2.state.inserts_in_queue = 1;
    });
}

#[test]
fn a_filling_disk_is_told_after_an_hour_and_ends_only_when_it_is_seen_to() {
    let alert = alert("ClickHouseDiskFilling", CH2);
    let fill = |world: &mut World| world.r2.room.free_bytes = u64::from(490 - world.polls) << 30;
    let early = Fixture::unread("").after(POLLS_AN_HOUR / 2, fill);
    assert!(early.report().diagnosis.conditions.is_empty(), "{:#?}", described(&early));

    let filling = early.after(POLLS_AN_HOUR / 2 + 11, fill);
    let finding = alert.expect_in(&filling);
    assert!(finding.summary.contains("disk default in about 1h"), "{}", finding.summary);
    assert!(!has_ended(&finding, &Fixture::unread("").after(POLLS, fill)), "a restart ends it");
    assert!(!has_ended(&finding, &filling.clone().after(POLLS, |world| world.fail("disks", Cause::Timeout))));
    assert!(has_ended(&finding, &filling.after(POLLS, |world| *world = World::healthy())));

    let tiered = Fixture::unread("").after(POLLS_AN_HOUR + 11, |world| {
        fill(world);
        world.r2.room.is_tiered = true;
    });
    assert!(alert.find(&tiered).is_none());
}
