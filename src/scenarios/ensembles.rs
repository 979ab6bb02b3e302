use super::{ENSEMBLE, TABLE, alert};
use crate::base::parse::four_letter::{Answer, Stats, Timing};
use crate::fixture::{Fixture, World};

fn follower(world: &mut World) -> &mut Stats {
    let Some(Answer::Serving(stats)) = &mut world.members[1] else { panic!("the follower is not serving") };
    stats
}

fn spend(timing: &mut Timing, count: u64, millis_each: u64) {
    timing.count += count;
    timing.millis += count * millis_each;
}

#[test]
fn latency_is_judged_by_the_present() {
    let alert = alert("ClickHouseKeeperDegraded", ENSEMBLE);
    alert.seen_by("counters").holds_because("slow", |world| spend(&mut world.r2.keeper, 50, 900));
    alert
        .seen_by("members")
        .holds_because("slow", |world| spend(&mut follower(world).vitals.requests, 50, 900));
    alert.ignores(|world| spend(&mut world.r2.keeper, 1, 900));

    let mut once_slow = Fixture::unread("");
    spend(&mut once_slow.world.r2.keeper, 1_000_000, 2000);
    follower(&mut once_slow.world).avg_latency_millis = Some(2000.0);
    alert.ignores_in(once_slow, |world| spend(&mut world.r2.keeper, 50, 2));
}

#[test]
fn a_members_descriptors_disk_and_digest() {
    let alert = alert("ClickHouseKeeperDegraded", ENSEMBLE).seen_by("members");
    let use_descriptors = |world: &mut World, open: f64| {
        let vitals = &mut follower(world).vitals;
        (vitals.open_descriptors, vitals.descriptor_limit) = (Some(open), Some(1024.0));
    };
    alert.holds_because("few_descriptors", |world| use_descriptors(world, 1000.0));
    alert.holds_because("slow_fsync", |world| spend(&mut follower(world).vitals.fsyncs, 10, 1200));
    alert.holds_because("digest_mismatch", |world| follower(world).vitals.digest_mismatches = Some(1.0));
    alert.ignores(|world| use_descriptors(world, 700.0));
    alert.ignores(|world| spend(&mut follower(world).vitals.fsyncs, 100, 20));
}

#[test]
fn too_many_znodes() {
    let alert = alert("ClickHouseTooManyZnodes", TABLE).seen_by("znodes");
    alert.holds_because("block_numbers", |world| world.swept.children.block_numbers = 30_000);
    alert.holds_because("blocks", |world| world.swept.children.blocks = 30_000);
    alert.holds_because("mutations", |world| world.swept.children.mutations = 30_000);
    alert.holds_because("log", |world| world.swept.log_entries = 30_000);
    alert.ignores(|world| world.swept.children.block_numbers = 20_000);

    let with_a_wide_window = |world: &mut World, blocks: u32| {
        world.r2.znodes_kept.blocks = 100_000;
        world.swept.children.blocks = blocks;
    };
    alert.ignores(|world| with_a_wide_window(world, 110_000));
    alert.holds_because("blocks", |world| with_a_wide_window(world, 130_000));
}
