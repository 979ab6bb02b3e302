//! Causes that sharpen an alert: which peer, which server, which statement, and how long is left.

use super::{ENSEMBLE, POLLS, R2, alert};
use crate::alerts::State;
use crate::fixture::{Fixture, Host, OtherTable, PATH, START_UNIX_MILLIS, World};
use crate::model::cause::FaultCause;
use crate::model::ddl::NextStatement;
use crate::outputs::overview::Overview;
use crate::outputs::report::{Entry, Report};
use crate::plans::explain;

const REFUSED: &str = "Code: 1000, e.code() = 111, Connection refused";
const UNAUTHORIZED: &str = "Code: 86. DB::HTTPException: Received error from remote server \
    http://r1.internal:9009/?endpoint=DataPartsExchange%3A%2Ft%2Freplicas%2Fr1&part=0_0_0_0. \
    HTTP status code: 401 'Unauthorized'";

fn after(change: impl Fn(&mut World)) -> Fixture {
    Fixture::healthy().after(POLLS, change)
}

#[track_caller]
fn assert_advises(fixture: &Fixture, words: &str) {
    let report = fixture.report();
    let steps = explain(&report, &[&report.view.tables[0]], &[]).shards.remove(0).steps;
    let advice: Vec<&str> = steps.iter().map(|step| step.description.as_str()).collect();
    assert!(advice.iter().any(|line| line.contains(words)), "{advice:#?}");
}

fn fail(kind: &'static str, exception: &'static str) -> impl Fn(&mut World) {
    move |world| world.r2.enqueue(kind, 2000 + world.polls * 15, exception, "")
}

#[test]
fn a_fetch_that_does_not_get_through_names_the_peer_and_its_address() {
    let stuck = alert("ClickHouseQueueStuck", R2);
    for (exception, cause, setting) in [
        (REFUSED, "interserver_unreachable", "interserver_http_host"),
        (UNAUTHORIZED, "interserver_denied", "interserver_http_credentials"),
    ] {
        stuck.holds_because(cause, fail("GET_PART", exception));
        let faulty = after(fail("GET_PART", exception));
        let summary = stuck.expect_in(&faulty).summary;
        assert!(summary.contains("r1 on ch1:8123, which is up and announces r1.internal:9009"), "{summary}");
        assert_advises(&faulty, setting);
    }
}

#[test]
fn a_peer_that_is_down_or_a_mutations_own_connection_is_no_interserver_fault() {
    let peer_is_down = after(|world| {
        fail("GET_PART", REFUSED)(world);
        world.r1.stop();
    });
    for fixture in [peer_is_down, after(fail("MUTATE_PART", REFUSED))] {
        let cause = alert("ClickHouseQueueStuck", R2).expect_in(&fixture).cause;
        assert_eq!(cause.map(<&str>::from), Some("other"));
    }
}

fn name_both_r1(world: &mut World) {
    (world.r2.state.replica_name, world.r2.znodes.registered) = ("r1".into(), false);
}

#[test]
fn two_servers_with_one_replica_name() {
    let labels = &[("database", "d"), ("table", "t"), ("zookeeper_path", PATH), ("replica", "r1")];
    let read_only = alert("ClickHouseReplicaReadOnly", labels);
    for (loser_is_first, loser) in [(true, "ch1:8123"), (false, "ch2:8123")] {
        let faulty = after(|world| {
            name_both_r1(world);
            let host = if loser_is_first { &mut world.r1 } else { &mut world.r2 };
            host.state.is_readonly = true;
        });
        let finding = read_only.expect_in(&faulty);
        assert_eq!(
            (finding.cause, finding.server.as_deref()),
            (Some(FaultCause::DuplicateName), Some(loser))
        );
        assert!(finding.summary.contains("ch1:8123") && finding.summary.contains("ch2:8123"));
        assert_advises(&faulty, "`replica` macro of its own");
    }
    // The replica has moved to another server, where it is loading.
    read_only.ignores(|world| {
        name_both_r1(world);
        world.r1.stop();
        world.r2.restart();
    });
}

#[test]
fn intersecting_parts() {
    let intersect = |world: &mut World| {
        world.r2.restart();
        world.r2.state.queue_exception =
            "Code: 49. Part 0_6_9_1 intersects previous part 0_5_7_1.".to_owned();
    };
    alert("ClickHouseReplicaReadOnly", R2).holds_because("intersecting_parts", intersect);
    assert_advises(&after(intersect), "system.zookeeper");
}

fn statement_waits(seconds: i64) -> impl Fn(&mut World) {
    move |world| {
        let (znode, due_since_unix_millis) =
            ("/d/log/query-4".to_owned(), START_UNIX_MILLIS - seconds * 1000);
        world.database_replica.entries_behind = 2;
        world.database_replica.next_statement = Some(NextStatement { znode, due_since_unix_millis });
    }
}

#[test]
fn a_database_stuck_on_one_statement() {
    let labels = &[("database", "d"), ("replica", "1|r2")];
    let unhealthy = alert("ClickHouseDatabaseReplicaUnhealthy", labels).seen_by("databases");
    unhealthy.holds_because("ddl_stuck", statement_waits(700));
    assert_advises(&after(statement_waits(700)), "DDLWorker");
    unhealthy.ignores(statement_waits(60));
    unhealthy.ignores(|world| {
        statement_waits(7000)(world);
        world.r2.info.uptime_seconds = 30;
    });
    unhealthy.holds_because("inactive", |world| {
        statement_waits(7000)(world);
        world.r2.stop();
        world.database_replica.active = false;
    });
}

fn add_table_without_znodes(host: &mut Host) {
    let mut other = OtherTable::beside(host, "other");
    (other.state.is_readonly, other.znodes.registered) = (true, false);
    host.other_table = Some(other);
}

fn unregister(host: &mut Host) {
    host.refuse_writes();
    host.znodes.registered = false;
}

fn wipe(world: &mut World) {
    world.on_both(add_table_without_znodes);
    world.on_both(unregister);
    world.database_replica.registered = false;
}

#[test]
fn a_wipe_is_told_from_the_loss_of_one_tables_znodes() {
    let unavailable = alert("ClickHouseKeeperUnavailable", ENSEMBLE).seen_by("znodes");
    unavailable.holds_because("wiped", wipe);
    unavailable.ignores(|world| world.on_both(unregister));
    unavailable.ignores(|world| world.on_both(add_table_without_znodes));
}

#[test]
fn a_wipe_is_one_page_and_heads_the_report() {
    let fixture = Fixture::healthy().after(60, wipe);
    let report = fixture.report();
    let firing = report.alerts.iter().filter(|alert| alert.state == State::Firing);
    assert_eq!(Vec::from_iter(firing.map(|alert| alert.finding.cause)), [Some(FaultCause::Wiped)]);

    let findings = report.findings();
    assert!(findings[0].is_wipe());
    assert!(findings.iter().any(|finding| finding.cause == Some(FaultCause::MetadataMissing)));
    let text = Report::new(findings.into_iter().map(Entry::from).collect(), Overview::of(&report)).text();
    assert!(
        text.starts_with("CRITICAL: 1 finding with ") && text.contains("for 2 of its 2 tables"),
        "{text}"
    );
}

#[test]
fn headroom_says_how_long_is_left_only_at_a_known_pace() {
    let summary = |entries_a_poll: u64| {
        let mut fixture = Fixture::healthy();
        fixture.world.r2.stop();
        fixture.world.r2.entries_behind = 520 - entries_a_poll * u64::from(POLLS);
        let fixture = fixture.after(POLLS, |world| world.r2.entries_behind += entries_a_poll);
        alert("ClickHouseReplicaNearlyLost", R2).expect_in(&fixture).summary
    };
    assert!(summary(10).contains("lost in about 12 minutes"), "{}", summary(10));
    assert!(!summary(0).contains("lost in about"), "{}", summary(0));
}
