use super::{POLLS, R2, TABLE, alert, has_ended, lose_both, lose_r2};
use crate::fixture::{Fixture, START_UNIX_MILLIS, World};
use crate::model::replica::Broken;

const HOUR_SECONDS: u64 = 3600;

fn stop_r2_behind(entries: u64) -> impl Fn(&mut World) {
    move |world| {
        world.r2.stop();
        world.r2.entries_behind = entries;
    }
}

/// A replica is created with the flag set.
fn create_r2(world: &mut World) {
    world.r2.restart();
    (world.r2.znodes.is_lost, world.r2.entries_behind) = (true, 10_000);
}

fn drop_r2(world: &mut World) {
    world.r2.forget_table();
    world.r2.mark_lost();
    world.r2.znodes.being_dropped = true;
}

fn clone_to_r2(world: &mut World) {
    world.r2.restart();
    world.r2.mark_lost();
    world.r2.znodes.is_active = true;
}

#[test]
fn nearly_lost() {
    let alert = alert("ClickHouseReplicaNearlyLost", R2).seen_by("znodes");
    alert.holds(stop_r2_behind(500));
    alert.holds(lose_r2);
    alert.ignores(stop_r2_behind(499));
    alert.ignores(|world| world.r2.entries_behind = 900);
    alert.ignores(create_r2);
    alert.ignores(drop_r2);
    alert.ignores(clone_to_r2);
}

#[test]
fn headroom_is_measured_against_the_setting_of_the_leader_that_trims() {
    alert("ClickHouseReplicaNearlyLost", R2).holds(|world| {
        world.r1.settings.log_limit = Some(100);
        stop_r2_behind(60)(world);
    });
}

#[test]
fn lost() {
    let alert = alert("ClickHouseReplicaLost", R2).seen_by("znodes");
    alert.holds_because("log_outran_replica", lose_r2);
    alert.ignores(stop_r2_behind(5000));
    alert.ignores(create_r2);
    alert.ignores(drop_r2);
    alert.ignores(clone_to_r2);
    alert.ignores(World::lose_quorum);
}

#[test]
fn dropping_a_lost_replica_resolves_it() {
    let faulty = Fixture::healthy().after(POLLS, lose_r2);
    let finding = alert("ClickHouseReplicaLost", R2).expect_in(&faulty);
    assert!(has_ended(&finding, &faulty.after(1, |world| world.r2.znodes.registered = false)));
}

#[test]
fn last_good_replica() {
    let alert = alert("ClickHouseLastGoodReplica", TABLE).seen_by("znodes");
    let finding = alert.holds(lose_r2);
    assert!(finding.summary.contains("r1"), "{}", finding.summary);
    alert.ignores(|world| world.r2.stop());
    alert.ignores(lose_both);
    alert.ignores(create_r2);
    alert.ignores(|world| (world.r2.has_table, world.r2.znodes.registered) = (false, false));
}

#[test]
fn all_replicas_lost() {
    let alert = alert("ClickHouseAllReplicasLost", TABLE).seen_by("znodes");
    alert.holds(lose_both);
    alert.ignores(lose_r2);
    alert.ignores(World::lose_quorum);
    alert.ignores(|world| {
        world.on_both(|host| {
            host.refuse_writes();
            host.znodes.registered = false;
        });
    });
}

#[test]
fn parts_lost() {
    let lose = |parts: u64, hours_ago: i64| {
        move |world: &mut World| {
            world.swept.lost_parts = parts;
            world.swept.lost_parts_changed_unix_millis = START_UNIX_MILLIS - hours_ago * 3_600_000;
        }
    };
    let alert = alert("ClickHousePartsLost", TABLE).seen_by("znodes");
    alert.holds(lose(2, 23));
    alert.ignores(lose(2, 25));
    alert.ignores(lose(0, 0));
}

fn detach(parts: u64, written_hours_ago: u64) -> impl Fn(&mut World) {
    let newest_seconds = written_hours_ago * HOUR_SECONDS;
    move |world| world.r2.broken = Some(Broken { parts, newest_seconds, ..Broken::default() })
}

#[test]
fn broken_parts() {
    let alert = alert("ClickHouseBrokenParts", R2).seen_by("broken_parts");
    alert.holds(detach(1, 23));
    alert.ignores_in(Fixture::unread(""), detach(1, 25));
}

/// Detaching a part need not touch its directory's time.
#[test]
fn an_old_part_that_breaks_now_is_reported() {
    let alert = alert("ClickHouseBrokenParts", R2);
    alert.expect_in(&Fixture::unread("").after(POLLS, detach(1, 900)).after(1, detach(2, 900)));
    alert.expect_in(&Fixture::healthy().after(POLLS, detach(1, 900)));
}
