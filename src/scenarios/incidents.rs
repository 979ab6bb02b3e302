//! Whole incidents at default settings, counting pages.

use crate::alerts::State;
use crate::fixture::{Fixture, Host, World};

/// Plays phases of so many minutes each, then mends the cluster. Returns every page, in order.
#[track_caller]
fn pages(phases: &[(u32, Change)]) -> Vec<&'static str> {
    let (mut fixture, mut pages) = (Fixture::healthy(), Vec::new());
    let mended: (u32, Change) = (20, |_| {});
    for (minutes, change) in phases.iter().chain([&mended]) {
        fixture.world = World::healthy();
        change(&mut fixture.world);
        for _ in 0..minutes * 4 {
            let fired =
                fixture.advance().into_iter().filter(|transition| transition.to == Some(State::Firing));
            pages.extend(fired.map(|transition| transition.alert.finding.rule.name));
        }
    }
    let left: Vec<_> = fixture.report().alerts.iter().map(|alert| alert.finding.rule.name).collect();
    assert!(left.is_empty(), "not resolved: {left:?}");
    pages
}

type Change = fn(&mut World);

#[test]
fn each_change_of_an_alert_is_one_transition() {
    let (mut fixture, mut seen) = (Fixture::healthy(), Vec::new());
    for poll in 0..60 {
        fixture.world.on_both(|host| host.state.is_leader = poll >= 30);
        seen.extend(fixture.advance().into_iter().map(|transition| (poll, transition.from, transition.to)));
    }
    let (pending, firing) = (Some(State::Pending), Some(State::Firing));
    assert_eq!(seen, [(0, None, pending), (20, pending, firing), (50, firing, None)]);
}

#[test]
fn an_ensemble_outage_is_one_page_though_a_replica_reconnects_late() {
    let phases: [(u32, Change); 2] = [(30, World::lose_quorum), (2, |world| world.r2.expire_session())];
    assert_eq!(pages(&phases), ["ClickHouseKeeperUnavailable"]);
}

#[test]
fn a_dead_server_is_one_page() {
    assert_eq!(pages(&[(30, |world| world.r2.stop())]), ["ClickHouseNodeUnreachable"]);
}

#[test]
fn a_replica_that_never_loads_between_crashes_is_paged() {
    let phases: [(u32, Change); 2] = [(1, |world| world.r2.stop()), (8, |world| world.r2.restart())];
    assert_eq!(pages(&phases.repeat(4)), ["ClickHouseReplicaReadOnly"]);
}

#[test]
fn a_first_poll_that_hangs_is_paged() {
    let mut fixture = Fixture::unread("");
    let mut fired = Vec::new();
    for _ in 0..70 {
        fixture.now.moment = fixture.now.moment + fixture.setup.interval;
        let (_, transitions) = fixture.monitor.step(&fixture.snapshot, fixture.now);
        fired.extend(transitions.into_iter().filter(|change| change.to == Some(State::Firing)));
    }
    assert!(
        !fired.is_empty()
            && fired.iter().all(|change| change.alert.finding.summary.contains("not read after"))
    );
}

#[test]
fn a_dead_cluster_is_one_page() {
    assert_eq!(pages(&[(30, |world| world.on_both(Host::stop))]), ["ClickHouseClusterUnreachable"]);
}

#[test]
fn a_rolling_restart_pages_nobody() {
    let phases: [(u32, Change); 4] = [
        (2, |world| world.r1.stop()),
        (4, |world| world.r1.restart()),
        (2, |world| world.r2.stop()),
        (4, |world| world.r2.restart()),
    ];
    assert_eq!(pages(&phases), [""; 0]);
}

#[test]
fn losing_all_replicas_is_one_page() {
    let lose: Change = |world| {
        world.on_both(Host::refuse_writes);
        world.on_both(Host::mark_lost);
    };
    assert_eq!(pages(&[(30, lose)]), ["ClickHouseAllReplicasLost"]);
}

#[test]
fn a_dead_server_does_not_silence_the_loss_of_its_replica() {
    let phases: [(u32, Change); 3] = [
        (15, |world| world.r2.stop()),
        (10, |world| {
            world.r2.stop();
            world.r2.entries_behind = 600;
        }),
        (15, |world| {
            world.r2.stop();
            world.r2.mark_lost();
        }),
    ];
    assert_eq!(
        pages(&phases),
        ["ClickHouseNodeUnreachable", "ClickHouseReplicaNearlyLost", "ClickHouseReplicaLost"]
    );
}
