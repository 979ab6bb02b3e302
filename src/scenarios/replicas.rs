use super::{POLLS, R2, TABLE, alert, described, has_ended, lose_both};
use crate::base::failure::Cause;
use crate::base::hash::hash;
use crate::fixture::{Fixture, Host, PATH};
use crate::model::lead::Lead;
use crate::model::settings::{Detached, Dropped};
use crate::model::znodes::ReplicaZnodes;
use crate::outputs::overview::Overview;

#[test]
fn read_only() {
    let alert = alert("ClickHouseReplicaReadOnly", R2).seen_by("replicas");
    alert.holds_because("session_expired", |world| world.r2.expire_session());
    alert.holds_because("all_replicas_lost", lose_both);
    alert.holds_because("unknown", |world| world.r2.refuse_writes());
    alert.holds_because("unexpected_parts", |world| {
        world.r2.restart();
        world
            .r2
            .raise("TOO_MANY_UNEXPECTED_DATA_PARTS", "The local set of parts of table d.t doesn't look like");
    });
    alert.ignores(|world| world.r2.restart());
}

/// A failed poll must not make such a replica pass for a dropped one.
#[test]
fn read_only_without_metadata() {
    alert("ClickHouseReplicaReadOnly", R2).seen_by("replicas").holds_because("metadata_missing", |world| {
        world.r2.restart();
        world.r2.znodes.registered = false;
    });
}

#[test]
fn a_replica_that_has_taken_writes_since_its_start_is_not_loading() {
    let started = Fixture::unread("").after(1, |world| world.r2.info.uptime_seconds = 30);
    alert("ClickHouseReplicaReadOnly", R2).expect_in(&started.after(1, |world| world.r2.refuse_writes()));
}

#[test]
fn a_restart_does_not_resolve_a_read_only_replica() {
    let faulty = Fixture::healthy().after(POLLS, |world| world.r2.refuse_writes());
    let finding = alert("ClickHouseReplicaReadOnly", R2).expect_in(&faulty);
    let stopped = faulty.after(1, |world| world.r2.stop());
    assert!(!has_ended(&finding, &stopped));
    assert!(!has_ended(&finding, &stopped.after(1, |world| world.r2.restart())));
}

#[test]
fn a_table_that_a_missing_grant_hides_is_not_taken_as_dropped() {
    let faulty = Fixture::healthy().after(POLLS, |world| world.r2.refuse_writes());
    let finding = alert("ClickHouseReplicaReadOnly", R2).expect_in(&faulty);
    let hidden = faulty.after(POLLS, |world| {
        world.on_both(|host| (host.has_table, host.info.hidden_scopes) = (false, vec!["*.*".to_owned()]));
    });
    assert!(!has_ended(&finding, &hidden));
}

#[test]
fn inactive() {
    let of_r2 = alert("ClickHouseReplicaInactive", R2).seen_by("znodes");
    of_r2.holds_because("server_down", |world| world.r2.stop());
    of_r2.holds_because("table_missing", |world| world.r2.forget_table());
    // Only the daemon is cut off from the server.
    of_r2.ignores(|world| world.r2.failure = Some(Cause::Unreachable));

    let r3 = |is_active| ReplicaZnodes {
        name: "r3".to_owned(),
        registered: true,
        is_active,
        ..Default::default()
    };
    let labels = &[("database", "d"), ("table", "t"), ("zookeeper_path", PATH), ("replica", "r3")];
    let of_r3 = alert("ClickHouseReplicaInactive", labels).seen_by("znodes");
    of_r3.holds_because("unknown_server", |world| world.unwatched = vec![r3(false)]);
    of_r3.ignores(|world| world.unwatched = vec![r3(true)]);
}

#[test]
fn a_server_that_was_never_seen_still_has_its_replica_reported() {
    let fixture = Fixture::unread("").after(POLLS, |world| world.r2.stop());
    let finding = alert("ClickHouseReplicaInactive", R2).expect_in(&fixture);
    assert_eq!(
        (finding.cause.map(<&str>::from), finding.server.as_deref()),
        (Some("server_down"), Some("ch2:8123"))
    );
}

#[test]
fn dropping_a_dead_servers_replica_resolves_it_for_good() {
    let mut fixture = Fixture::healthy().after(POLLS, |world| world.r2.stop());
    let finding = alert("ClickHouseReplicaInactive", R2).expect_in(&fixture);
    fixture.world.r2.znodes.registered = false;
    for poll in 1..=POLLS {
        fixture.advance();
        assert!(has_ended(&finding, &fixture), "r2 is back {poll} polls after its drop");
    }
}

#[test]
fn no_active_replica() {
    let alert = alert("ClickHouseNoActiveReplica", TABLE).seen_by("znodes");
    alert.holds(|world| world.on_both(Host::stop));
    alert.holds(|world| {
        world.r1.forget_table();
        world.r2.stop();
    });
    alert.ignores(|world| world.r2.stop());
    alert.ignores(|world| world.on_both(|host| host.failure = Some(Cause::Unreachable)));
}

#[test]
fn no_leader() {
    let alert = alert("ClickHouseNoLeader", TABLE).seen_by("replicas");
    alert.holds(|world| world.on_both(|host| host.state.is_leader = false));
    alert.ignores(|world| world.r2.state.is_leader = false);
    alert.ignores(|world| world.on_both(Host::refuse_writes));
    // The replica that cannot be seen may lead.
    alert.ignores(|world| (world.r1.failure, world.r2.state.is_leader) = (Some(Cause::Timeout), false));
}

fn dropped(table: &str, uuid: &str, path: Option<&str>) -> Dropped {
    let (database, table, uuid) = ("d".to_owned(), table.to_owned(), uuid.to_owned());
    Dropped { database, table, uuid, path_hash: path.map(hash), predates_watch: path.is_none() }
}

/// Both servers lose the table, while `waiting` waits to be dropped.
fn vanished(table_uuid: Option<&str>, waiting: &Dropped) -> Fixture {
    Fixture::healthy().after(POLLS, |world| {
        world.on_both(|host| {
            host.forget_table();
            host.znodes.table_uuid = table_uuid.map(str::to_owned);
            host.dropped = vec![waiting.clone()];
        });
    })
}

#[test]
fn a_table_that_is_dropped_under_another_name_is_no_finding() {
    assert_eq!(described(&vanished(None, &dropped("t_old", "u1", Some(PATH)))), [""; 0]);
    assert_eq!(described(&vanished(Some("u1"), &dropped("t_old", "u1", None))), [""; 0]);
}

#[test]
fn the_drop_of_another_table_hides_no_fault() {
    let alert = alert("ClickHouseNoActiveReplica", TABLE);
    for name in ["t", "other"] {
        alert.expect_in(&vanished(None, &dropped(name, "u2", Some("/another/path"))));
        alert.expect_in(&vanished(Some("u1"), &dropped(name, "u2", None)));
    }
    let unidentified = dropped("other", "u2", None);
    assert!(alert.find(&vanished(None, &unidentified)).is_none());
    alert.expect_in(&vanished(None, &Dropped { predates_watch: false, ..unidentified }));
}

#[test]
fn a_new_daemon_reads_the_shard_that_an_adopted_alert_names() {
    let alert = alert("ClickHouseNoActiveReplica", TABLE);
    let detached = Fixture::healthy().after(POLLS, |world| world.on_both(Host::forget_table));
    let finding = alert.expect_in(&detached);
    let mut restarted = Fixture::unread("");
    restarted.world = detached.world;
    let (path, database, table) = (PATH.to_owned(), "d".to_owned(), "t".to_owned());
    restarted.snapshot.leads.insert(Lead::Table { ensemble: None, path, database, table });

    let blind = restarted.clone().after(POLLS, |world| world.fail("znodes", Cause::Timeout));
    assert!(!has_ended(&finding, &blind));
    assert!(has_ended(&finding, &restarted.clone().after(1, super::drop_table)));
    for poll in 1..=POLLS {
        restarted.advance();
        assert!(!has_ended(&finding, &restarted), "it ends at poll {poll}");
    }
    alert.expect_in(&restarted);
}

fn unload(host: &mut Host) {
    host.forget_table();
    host.is_unloaded = true;
}

#[test]
fn an_unloaded_replica_is_inactive_and_may_still_be_read_only() {
    let finding = alert("ClickHouseReplicaInactive", R2).holds(|world| unload(&mut world.r2));
    assert!(finding.summary.contains("has not loaded the table"), "{}", finding.summary);

    let faulty = Fixture::healthy().after(POLLS, |world| world.r2.refuse_writes());
    let finding = alert("ClickHouseReplicaReadOnly", R2).expect_in(&faulty);
    assert!(!has_ended(&finding, &faulty.after(POLLS, |world| unload(&mut world.r2))));
}

#[test]
fn whether_an_unloaded_table_takes_writes_is_unknown() {
    let alert = alert("ClickHouseNoActiveReplica", TABLE);
    alert.ignores(|world| world.on_both(unload));

    let detached = Fixture::healthy().after(POLLS, |world| world.on_both(Host::forget_table));
    let finding = alert.expect_in(&detached);
    assert!(!has_ended(&finding, &detached.after(POLLS, |world| world.on_both(unload))));
}

#[test]
fn a_table_that_was_detached_everywhere_before_the_start_is_a_note() {
    let is_noted = |fixture: Fixture, is_certain| {
        let detached = fixture.after(POLLS, |world| {
            world.on_both(|host| {
                host.forget_table();
                host.detached = Some(Detached { is_certain });
            });
        });
        let notes = Overview::of(&detached.report()).notes;
        notes.iter().any(|note| note.message == "Detached, and so not watched: d.t.")
    };
    assert!(is_noted(Fixture::unread(""), true));
    assert!(!is_noted(Fixture::unread(""), false));
    // One that was seen before is still watched.
    assert!(!is_noted(Fixture::healthy(), true));
}
