use super::{POLLS, TABLE, alert, has_ended};
use crate::fixture::{Fixture, START_UNIX_MILLIS, World};

const NOW: i64 = START_UNIX_MILLIS / 1000;
const DETACHED: &str = "ClickHouseRowsDetached";

fn on_both(directories: &'static [&'static str], has_survivor: bool) -> impl Fn(&mut World) {
    move |world| world.on_both(|host| host.set_aside(directories, NOW, has_survivor))
}

#[test]
fn rows_that_every_replica_has_detached() {
    let alert = alert(DETACHED, TABLE).seen_by("broken_parts");
    alert.holds_because("ignored", on_both(&["ignored_0_5_5_0"], true));
    // The partition is newer than the backup.
    alert.holds_because("unexpected", on_both(&["unexpected_1_0_0_0_try1"], false));
    alert.holds_because("ignored", |world| {
        world.r1.set_aside(&["ignored_0_5_9_1"], NOW, true);
        world.r2.set_aside(&["ignored_0_6_6_0"], NOW, true);
    });
    // Picked by a plan, and not yet attached.
    alert.holds_because("ignored", |world| world.r1.set_aside(&["0_5_5_0_777000001"], NOW - 90_000, false));
    // What a dropped partition leaves.
    alert.ignores(on_both(&["ignored_0_0_0_1"], false));
    alert.ignores(on_both(&["ignored_0_0_2_1", "ignored_0_1_1_0"], false));
    // An insert that a crash cut short, or a part that r1 has attached again.
    alert.ignores(|world| world.r2.set_aside(&["ignored_0_5_5_0"], NOW, true));
    alert.ignores(|world| world.on_both(|host| host.set_aside(&["ignored_0_5_5_0"], NOW - 90_000, true)));
}

#[test]
fn rows_that_a_clone_left_behind() {
    let alert = alert(DETACHED, TABLE).seen_by("broken_parts");
    alert.holds_because("clone", |world| world.r2.set_aside(&["clone_0_5_5_0"], NOW, true));
    alert.ignores(|world| world.r2.set_aside(&["clone_0_5_5_0"], NOW, false));
    alert.ignores(|world| {
        world.r2.set_aside(&["clone_0_5_5_0"], NOW, true);
        world.r1.broken.get_or_insert_default().set_aside.rescued_unix = Some(NOW);
    });
}

#[test]
fn detached_rows_are_no_broken_parts_and_outlast_their_servers_absence() {
    let faulty = Fixture::healthy().after(POLLS, |world| world.r2.set_aside(&["clone_0_5_5_0"], NOW, true));
    assert!(faulty.report().findings().iter().all(|finding| finding.rule.name != "ClickHouseBrokenParts"));
    let finding = alert(DETACHED, TABLE).expect_in(&faulty);
    assert!(!has_ended(&finding, &faulty.after(POLLS, |world| world.r2.stop())));
}
