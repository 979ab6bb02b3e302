//! Two shards with one path and one replica name, in different ensembles.

use crate::alerts::State;
use crate::base::failure::Cause;
use crate::fixture::{Fixture, World};

const READ_ONLY: &str = "ClickHouseReplicaReadOnly";
const LAGGING: &str = "ClickHouseReplicaLagging";
const FIRST: &str = "default";
const SECOND: &str = "default@ch2:8123";
/// Longer than any `for` or quiet spell of these alerts.
const LONG: u32 = 120;

fn namesakes(change: impl Fn(&mut World)) -> Fixture {
    let mut fixture = Fixture::unread("");
    let world = &mut fixture.world;
    world.r2_uses_another_ensemble = true;
    (world.r2.state.replica_name, world.r2.znodes.name) = ("r1".into(), "r1".to_owned());
    world.on_both(|host| host.shards.clear());
    change(world);
    fixture.after(2, |_| {})
}

/// The `ensemble` label of each firing alert of this name, or "".
fn firing<'a>(fixture: &'a Fixture, name: &str) -> Vec<&'a str> {
    let alerts = fixture.monitor.state().alerts.iter();
    let firing = alerts.filter(|alert| alert.finding.rule.name == name && alert.state == State::Firing);
    firing.map(|alert| alert.finding.labels.get("ensemble").unwrap_or_default()).collect()
}

fn mend_first(world: &mut World) {
    world.r1 = World::healthy().r1;
}

fn drop_first(world: &mut World) {
    world.r1.forget_table();
    world.r1.znodes.registered = false;
}

#[test]
fn each_namesake_has_an_alert_of_its_own() {
    let one = namesakes(|_| {}).after(LONG, |world| world.r2.refuse_writes());
    assert_eq!(firing(&one, READ_ONLY), [SECOND]);
    let both = one.after(LONG, |world| world.r1.refuse_writes());
    assert_eq!(firing(&both, READ_ONLY), [FIRST, SECOND]);
    assert_eq!(firing(&both.after(LONG, mend_first), READ_ONLY), [SECOND]);
}

#[test]
fn a_fault_of_one_namesake_explains_nothing_of_the_other() {
    let fixture = namesakes(|_| {}).after(LONG, |world| {
        world.r1.refuse_writes();
        let delay = 2000 + world.polls * 15;
        world.r2.enqueue("GET_PART", delay, "", "");
        (world.r2.state.inserts_in_queue, world.r2.state.absolute_delay) = (1, delay.into());
    });
    assert_eq!(firing(&fixture, READ_ONLY), [FIRST]);
    let mut alerts = fixture.monitor.state().alerts.iter();
    let lagging = alerts.find(|alert| alert.finding.rule.name == LAGGING).expect("the second namesake lags");
    assert_ne!(lagging.inhibited_by, Some(READ_ONLY));
}

#[test]
fn an_alert_keeps_its_labels_when_a_namesake_comes_or_goes() {
    let alone = namesakes(drop_first).after(LONG, |world| world.r2.refuse_writes());
    assert_eq!(firing(&alone, READ_ONLY), [""]);
    assert_eq!(firing(&alone.after(LONG, mend_first), READ_ONLY), [""]);

    let paired = namesakes(|_| {}).after(LONG, |world| world.r2.refuse_writes());
    assert_eq!(firing(&paired.after(LONG, drop_first), READ_ONLY), [SECOND]);
}

#[test]
fn a_new_daemon_ends_no_alert_of_a_namesake_that_it_cannot_tell_apart() {
    let faulty = namesakes(|_| {}).after(LONG, |world| world.r2.refuse_writes());
    let findings = faulty.report().findings();
    let finding = findings.iter().find(|finding| finding.rule.name == READ_ONLY).unwrap();
    assert!(!namesakes(|world| world.fail("origins", Cause::Timeout)).report().is_over(finding));
    assert!(namesakes(|_| {}).report().is_over(finding));
}
