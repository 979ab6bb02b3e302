use super::{CH2, ENSEMBLE, POLLS, WHOLE_CLUSTER, alert, has_ended};
use crate::base::failure::Cause;
use crate::base::parse::four_letter::{Answer, Stats};
use crate::fixture::{Fixture, Host, World};
use crate::model::counters::ErrorCount;
use crate::monitor::Monitor;

fn leader(world: &mut World) -> &mut Stats {
    let Some(Answer::Serving(stats)) = &mut world.members[0] else { panic!("the leader is not serving") };
    stats
}

#[test]
fn blind() {
    let to_server = alert("ReplwatchBlind", &[("target", "ch2:8123")]);
    to_server.holds_because("auth_failed", |world| world.r2.failure = Some(Cause::AuthFailed));
    to_server.holds_because("missing_grant", |world| world.r2.info.hidden_scopes = vec!["*.*".to_owned()]);
    to_server.holds_because("altered_replies", |world| {
        world.r2.info.needed_settings = vec!["transform_null_in = 0".to_owned()];
    });
    to_server.holds_because("limit", |world| world.fail("queue", Cause::Limit));
    let to_ensemble = alert("ReplwatchBlind", &[("target", "default")]);
    to_ensemble.holds_because("timeout", |world| world.fail("znodes", Cause::Timeout));
    to_ensemble.holds(|world| world.on_both(|host| host.znodes.registered = false));
    to_ensemble.ignores(|world| world.members = [const { Some(Answer::Forbidden) }; 3]);
}

#[test]
fn node_unreachable() {
    let alert = alert("ClickHouseNodeUnreachable", CH2);
    alert.holds(|world| world.r2.stop());
    alert.holds(|world| world.r2.failure = Some(Cause::Timeout));
    alert.ignores(|world| world.r2.failure = Some(Cause::AuthFailed));
}

#[test]
fn an_unreachable_server_that_leaves_the_configuration_resolves() {
    let mut fixture = Fixture::healthy().after(POLLS, |world| world.r2.stop());
    let finding = alert("ClickHouseNodeUnreachable", CH2).expect_in(&fixture);
    fixture.snapshot.configured.pop();
    assert!(has_ended(&finding, &fixture));
}

#[test]
fn cluster_unreachable() {
    let alert = alert("ClickHouseClusterUnreachable", WHOLE_CLUSTER);
    alert.holds(|world| world.on_both(Host::stop));
    alert.ignores(|world| world.r2.stop());
    alert.ignores(|world| world.on_both(|host| host.failure = Some(Cause::AuthFailed)));
}

#[test]
fn a_dead_seed_is_no_dead_cluster() {
    let with_dead_url = |discovers: bool| {
        let mut fixture = Fixture::unread("");
        fixture.setup.cluster.clickhouse.discovery.cluster = discovers.then(|| "main".to_owned());
        fixture.monitor = Monitor::new(fixture.setup.clone(), fixture.monitor.state().config.clone());
        fixture.snapshot.configured.truncate(1);
        fixture.after(POLLS, |world| world.r1.stop())
    };
    let (cluster, seeded) = (alert("ClickHouseClusterUnreachable", WHOLE_CLUSTER), with_dead_url(true));
    let outage = cluster.expect_in(&with_dead_url(false));
    assert!(cluster.find(&seeded).is_none() && !has_ended(&outage, &seeded));
    alert("ClickHouseNodeUnreachable", &[("server", "ch1:8123")]).expect_in(&seeded);
}

#[test]
fn keeper_unavailable() {
    let alert = alert("ClickHouseKeeperUnavailable", ENSEMBLE);
    alert.holds(World::lose_quorum);
    alert.seen_by("sessions").holds(|world| world.on_both(Host::expire_session));
    alert.holds(|world| {
        world.r1.stop();
        world.r2.expire_session();
    });
    alert.ignores(|world| world.r2.expire_session());
    alert.ignores(|world| world.members[2] = Some(Answer::NotServing));
    alert.ignores(|world| world.on_both(Host::stop));
}

#[test]
fn what_only_the_daemon_cannot_see_is_no_ensemble_outage() {
    let alert = alert("ClickHouseKeeperUnavailable", ENSEMBLE);
    alert.ignores(|world| {
        world.members = [None, None, None];
        world.fail("znodes", Cause::Unreachable);
    });
    alert.ignores(|world| world.members = [None, None, Some(Answer::NotServing)]);
    alert.ignores(|world| world.on_both(|host| host.znodes.registered = false));
}

#[test]
fn a_forbidden_word_is_no_vote_against_the_quorum() {
    alert("ClickHouseKeeperUnavailable", ENSEMBLE).ignores(|world| {
        world.members = [Answer::Forbidden, Answer::Forbidden, Answer::NotServing].map(Some)
    });
}

#[test]
fn keeper_degraded() {
    let alert = alert("ClickHouseKeeperDegraded", ENSEMBLE).seen_by("members");
    alert.holds_because("member_down", |world| world.members[2] = None);
    alert.holds_because("member_down", |world| world.members[2] = Some(Answer::NotServing));
    alert.holds_because("followers_not_synced", |world| leader(world).synced_followers = Some(1.0));
    alert.holds_because("slow", |world| leader(world).outstanding_requests = Some(2000.0));
    alert.ignores(|world| world.members[2] = Some(Answer::Forbidden));
    alert.ignores(|world| leader(world).synced_followers = None);
}

#[test]
fn replication_errors() {
    let alert = alert("ClickHouseReplicationErrors", CH2).seen_by("counters");
    for error in ["ALL_REPLICAS_LOST", "NOT_A_LEADER", "ZERO_COPY_REPLICATION_ERROR", "CHECKSUM_DOESNT_MATCH"]
    {
        alert.holds_because(error, |world| world.r2.raise(error, ""));
    }
    alert.ignores_in(Fixture::unread(""), |world| {
        world.r2.errors.insert("NOT_A_LEADER".to_owned(), ErrorCount { count: 500, ..ErrorCount::default() });
    });
    alert.ignores(|world| world.r2.raise("KEEPER_EXCEPTION", "Transaction failed (Node exists)"));
    alert.ignores(|world| {
        world.r1.info.version = "24.8.1.1".to_owned();
        world.r2.raise("CHECKSUM_DOESNT_MATCH", "");
    });
}

#[test]
fn object_store_errors() {
    let alert = alert("ClickHouseObjectStoreErrors", CH2).seen_by("counters");
    let messages = [
        ("denied", "Access Denied"),
        ("not_found", "The specified key does not exist"),
        ("timeout", "Timeout"),
        ("unreachable", "Connection refused"),
    ];
    for (cause, message) in messages {
        alert.holds_because(cause, |world| {
            world.r2.request_store("read", 21, 0);
            world.r2.raise("S3_ERROR", message);
        });
    }
    alert.holds_because("throttled", |world| world.r2.request_store("write", 50, 50));
    alert.holds_because("unreachable", |world| world.r2.raise("HDFS_ERROR", "Connection refused"));
    // Reads that succeed must not dilute writes that fail.
    alert.holds(|world| {
        (0..20).for_each(|_| world.r2.request_store("read", 0, 0));
        world.r2.request_store("write", 100, 0);
    });
    alert.ignores(|world| world.r2.request_store("write", 20, 0));
    // A user's bad `s3()` query.
    alert.ignores(|world| {
        world.r2.request_store("read", 0, 0);
        world.r2.raise("S3_ERROR", "Access Denied");
    });
}
