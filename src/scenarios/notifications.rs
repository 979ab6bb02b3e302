//! Whose silence covers an alert, how it keeps its identity, and where it links to.

use super::{POLLS, R2, alert, described, lose_r2};
use crate::alerts::State;
use crate::base::failure::Cause;
use crate::base::labels::Labels;
use crate::fixture::{Fixture, World};
use crate::model::ddl::Tasks;
use crate::model::sends::SendQueue;
use crate::outputs::alertmanager::Outbox;
use crate::rules::finding::Finding;

const LOST: &str = "ClickHouseReplicaLost";
const CH1: Option<&str> = Some("ch1:8123");
const CH2: Option<&str> = Some("ch2:8123");

#[track_caller]
fn assert_blames(fixture: &Fixture, name: &str, server: Option<&str>) {
    let findings = fixture.report().findings();
    let named = findings.iter().filter(|finding| finding.rule.name == name);
    let servers = Vec::from_iter(named.map(|finding| finding.labels.get("server")));
    assert_eq!(servers, [server], "{name} among {:#?}", described(fixture));
}

fn tasks_waiting_for(hosts: &[&str]) -> Tasks {
    let waiting_hosts = hosts.iter().map(|&host| host.to_owned()).collect();
    Tasks { waiting_hosts, age_seconds: 9000, unfinished: 1, ..Tasks::default() }
}

fn wait_for_a_part_of_r2(world: &mut World) {
    world.r1.enqueue("GET_PART", 4000, "Code: 234. No active replica has part", "");
    world.r1.queue.groups[0].source = "r2".to_owned();
}

fn long_maintenance(world: &mut World) {
    lose_r2(world);
    wait_for_a_part_of_r2(world);
    world.database_replica.active = false;
    world.ddl = tasks_waiting_for(&["ch2:9000"]);
    let (error, unreachable) = ("Code: 210.".to_owned(), vec!["ch2:9000".to_owned()]);
    world.r1.sends = vec![SendQueue { files: 30, error, unreachable, ..SendQueue::default() }];
}

#[test]
fn all_that_a_dead_server_causes_names_it() {
    let never_saw_it = Fixture::unread("").after(POLLS, |world| {
        long_maintenance(world);
        world.database_replica.server = None;
    });
    for fixture in [Fixture::healthy().after(POLLS, long_maintenance), never_saw_it] {
        let findings = fixture.report().findings();
        let is_covered = |finding: &Finding| finding.labels.get("server") == CH2;
        assert!(findings.len() == 10 && findings.iter().all(is_covered), "{:#?}", described(&fixture));
    }
}

#[test]
fn a_silence_covers_nothing_that_its_server_did_not_cause() {
    let after = |change: fn(&mut World)| Fixture::healthy().after(POLLS, change);
    assert_blames(&after(wait_for_a_part_of_r2), "ClickHouseQueueStuck", CH1);
    assert_blames(
        &after(|world| world.on_both(|host| host.forget_table())),
        "ClickHouseNoActiveReplica",
        None,
    );
    let two_hosts = after(|world| world.ddl = tasks_waiting_for(&["ch1:9000", "ch2:9000"]));
    assert_blames(&two_hosts, "ClickHouseDDLStuck", None);
    let other_host = after(|world| {
        world.r2.stop();
        world.ddl = tasks_waiting_for(&["ch1:9000"]);
    });
    assert_blames(&other_host, "ClickHouseDDLStuck", CH1);
    assert_blames(&after(|world| world.fail("ddl", Cause::Timeout)), "ReplwatchBlind", None);
    let misspelt = Fixture::unread("    tables: {include: ['d.t', 'd.typo']}\n").after(POLLS, |_| {});
    assert_blames(&misspelt, "ReplwatchBlind", None);
}

#[test]
fn a_keeper_inside_a_dead_server_names_it() {
    let config = "clusters: [{name: prod, clickhouse: {urls: ['http://ch1:8123', 'http://ch2:8123']}, \
                  zookeeper: {hosts: ['ch1:9181', 'ch2:9181', 'ch3:9181']}}]";
    let member_down = Fixture::configured(config).after(POLLS, |world| world.members[1] = None);
    assert_blames(&member_down, "ClickHouseKeeperDegraded", None);
    assert_blames(&member_down.after(1, |world| world.r2.stop()), "ClickHouseKeeperDegraded", CH2);
}

#[test]
fn an_adopted_alert_keeps_its_labels_until_its_fault_ends() {
    let finding = alert(LOST, R2).expect_in(&Fixture::healthy().after(POLLS, lose_r2));
    for server in ["", "ch9:8123"] {
        for polls_before in [0, POLLS] {
            let labels = Labels::new(finding.subject().chain([("server", server)]));
            let mut fixture = Fixture::unread("").after(polls_before, lose_r2);
            fixture.monitor.adopt(Finding { labels: labels.clone(), ..finding.clone() }, 0);
            let lost = |fixture: &Fixture| {
                let named = fixture.report().alerts.iter().filter(|alert| alert.finding.rule.name == LOST);
                Vec::from_iter(named.map(|alert| (alert.state, alert.finding.labels.clone())))
            };
            let seen = fixture.after(POLLS, lose_r2);
            assert_eq!(lost(&seen), [(State::Firing, labels.clone())]);
            let blind = seen.after(130, |world| world.fail("znodes", Cause::Timeout));
            assert_eq!(lost(&blind), [(State::Firing, labels)]);
            assert_eq!(lost(&blind.after(130, |world| *world = World::healthy())), []);
        }
    }
}

#[test]
fn a_change_of_server_restarts_no_wait_and_changes_no_page() {
    let stuck = |fixture: &Fixture| {
        let mut alerts = fixture.report().alerts.iter();
        let alert = alerts.find(|alert| alert.finding.rule.name == "ClickHouseQueueStuck").unwrap();
        (alert.state, alert.finding.labels.get("server").map(str::to_owned))
    };
    let pending = Fixture::healthy().after(15, wait_for_a_part_of_r2);
    assert_eq!(stuck(&pending), (State::Pending, CH1.map(str::to_owned)));
    let firing = pending.after(10, |world| world.r2.stop());
    assert_eq!(stuck(&firing), (State::Firing, CH2.map(str::to_owned)));
    let back = firing.after(POLLS, |world| world.r2 = World::healthy().r2);
    assert_eq!(stuck(&back), (State::Firing, CH2.map(str::to_owned)));
}

#[test]
fn an_alert_links_to_its_table_or_else_its_server() {
    let fixture = Fixture::unread("external_url: https://ops.example/watch\n").after(45, |world| {
        lose_r2(world);
        world.r1.sends = vec![SendQueue { broken_files: 1, ..SendQueue::default() }];
    });
    let fixture = fixture.after(20, |_| {});
    let state = fixture.monitor.state();
    let pushed = Outbox::new(1).plan(&state.config, &state.alerts, None, 0, fixture.now).push;
    for (name, link) in [
        (LOST, "table?cluster=prod&database=d&table=t"),
        ("ClickHouseNodeUnreachable", "server?cluster=prod&server=ch2%3A8123"),
        ("ClickHouseDistributedSendsStuck", "server?cluster=prod&server=ch1%3A8123"),
        ("ReplwatchHeartbeat", ""),
    ] {
        let alert = pushed.iter().find(|alert| alert.labels()["alertname"] == name).expect(name);
        let expected = format!("https://ops.example/watch/{link}");
        assert_eq!(serde_json::to_value(alert).unwrap()["generatorURL"], expected);
    }
}

#[test]
fn the_alerts_about_replwatch_can_be_switched_off() {
    let rule_file =
        |yaml| crate::outputs::rule_file::render(&Fixture::unread(yaml).monitor.state().config).unwrap();
    assert!(rule_file("").contains("alert: ReplwatchDown"));
    assert!(!rule_file("alerts: {rules: {ReplwatchDown: {enabled: false}}}\n").contains("ReplwatchDown"));
}
