use super::{Alert, POLLS, alert, has_ended};
use crate::base::failure::Cause;
use crate::fixture::{Fixture, World};
use crate::model::sends::SendQueue;

const STUCK: &str = "ClickHouseDistributedSendsStuck";

/// The fixture's Distributed table is on r1.
fn stuck() -> Alert {
    alert(STUCK, &[("server", "ch1:8123"), ("database", "d"), ("table", "spread")])
}

fn queue(files: u64, error: &str) -> SendQueue {
    SendQueue {
        destination: "shard2_replica1".to_owned(),
        files,
        error: error.to_owned(),
        ..SendQueue::default()
    }
}

fn failing(world: &mut World) {
    world.r1.sends = vec![queue(30, "Code: 16. No such column")];
}

fn refused_by(address: &str) -> SendQueue {
    SendQueue { unreachable: vec![address.to_owned()], ..queue(30, "Code: 210. Connection refused") }
}

#[test]
fn each_cause_holds_until_it_is_seen_to_end() {
    let cases = [
        ("failing", queue(30, "Code: 16. No such column")),
        ("stopped", SendQueue { is_stopped: true, ..queue(1, "") }),
        ("broken_files", SendQueue { broken_files: 1, ..queue(0, "") }),
    ];
    for (cause, queue) in cases {
        let faulty = Fixture::healthy().after(POLLS, |world| world.r1.sends = vec![queue.clone()]);
        let finding = stuck().expect_in(&faulty);
        assert_eq!(finding.cause.map(<&str>::from), Some(cause));
        assert!(!has_ended(&finding, &Fixture::unread("")));
        assert!(!has_ended(&finding, &faulty.clone().after(8, |world| world.fail("sends", Cause::Timeout))));
        assert!(!has_ended(&finding, &faulty.clone().after(8, |world| world.r1.stop())));
        assert!(has_ended(&finding, &faulty.after(1, |world| world.r1.sends.clear())));
    }
}

#[test]
fn another_servers_absence_keeps_no_alert_alive() {
    let faulty = Fixture::healthy().after(POLLS, failing);
    let finding = stuck().expect_in(&faulty);
    let mended = faulty.after(1, |world| {
        world.r1.sends.clear();
        world.r2.stop();
    });
    assert!(has_ended(&finding, &mended));
}

#[test]
fn queues_that_move_are_normal() {
    stuck().ignores(|world| world.r1.sends = vec![queue(u64::from(world.polls), "")]);
    stuck().ignores(|world| world.r1.sends = vec![queue(u64::from(5000 - world.polls), "Code: 210.")]);
}

#[test]
fn a_long_queue_that_only_grows_needs_no_error() {
    let grow = |world: &mut World| world.r1.sends = vec![queue(100 + u64::from(world.polls), "")];
    stuck().ignores(grow);
    let faulty = Fixture::healthy().after(30, grow);
    let finding = stuck().expect_in(&faulty);
    assert!(!has_ended(&finding, &Fixture::unread("").after(POLLS, grow)), "a restart ends it");
    assert!(has_ended(&finding, &faulty.after(1, |world| world.r1.sends.clear())));

    let drain = |world: &mut World| world.r1.sends = vec![queue(u64::from(5000 - world.polls), "")];
    assert!(stuck().find(&Fixture::healthy().after(30, drain)).is_none());
}

#[test]
fn a_dead_server_explains_only_the_sends_that_wait_for_it() {
    let inhibitor = |queues: Vec<SendQueue>| {
        let fixture = Fixture::healthy().after(80, |world| {
            world.r2.stop();
            world.r1.sends.clone_from(&queues);
        });
        let report = fixture.report();
        report.alerts.iter().find(|alert| alert.finding.rule.name == STUCK).expect("an alert").inhibited_by
    };
    assert_eq!(inhibitor(vec![refused_by("ch2:9000")]), Some("ClickHouseNodeUnreachable"));
    assert_eq!(inhibitor(vec![refused_by("elsewhere:9000")]), None);
    let other = SendQueue { destination: "shard3_replica1".to_owned(), ..queue(5, "Code: 16.") };
    assert_eq!(inhibitor(vec![refused_by("ch2:9000"), other]), None);
    assert_eq!(inhibitor(vec![SendQueue { broken_files: 1, ..refused_by("ch2:9000") }]), None);
}
