//! The ensemble's members, and the direct client.

mod keeper_proxy;
#[cfg(feature = "real-keeper")]
mod real_keeper;

use serde_json::json;
use xtask::{Cluster, Operator, Reading, SHORT_LOG, Version, wait_for_ok, wait_for_with};

use self::keeper_proxy::KeeperProxy;
use crate::paging::firing_lines;

const DEGRADED: &str = "ClickHouseKeeperDegraded";
const UNAVAILABLE: &str = "ClickHouseKeeperUnavailable";
const LOST: &str = "ClickHouseReplicaLost";
const ALL_LOST: &str = "ClickHouseAllReplicasLost";
const R2: [(&str, &str); 1] = [("replica", "r2")];

#[test]
fn three_members_lose_one_then_two_and_recover() {
    let cluster = Cluster::builder(&[Version::V25_8; 2]).zookeeper_members(3).start();
    cluster.create_table("t", "");
    let mut operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    for alert in [DEGRADED, UNAVAILABLE, LOST, ALL_LOST] {
        operator.rule(alert, json!({"for": "0s"}));
    }
    // With no `for`, a moment without sessions is an outage, which would hide the degradation for minutes.
    operator.config["alerts"]["inhibit_hold"] = json!("1s");
    let daemon = operator.start_daemon();
    daemon.wait_values("clickhouse_keeper_up", &[], &[1.0; 3]);
    daemon.wait_values("clickhouse_keeper_synced_followers", &[], &[2.0]);
    daemon.wait_resolved(DEGRADED, &[]);
    let members = cluster.ensemble.members.iter();
    let followers: Vec<_> = members.filter(|member| member.role().as_deref() == Some("follower")).collect();
    assert_eq!(followers.len(), 2, "the ensemble has no leader");

    followers[0].kill();
    daemon.wait_alert(DEGRADED, "firing", &[("ensemble", "default")]);
    daemon.wait_values("clickhouse_keeper_up", &[("member", followers[0].address().as_str())], &[0.0]);
    daemon.wait_values("clickhouse_keeper_synced_followers", &[], &[1.0]);
    // The servers that were connected to that member need a moment to find another.
    daemon.wait_resolved(UNAVAILABLE, &[]);

    followers[1].kill();
    daemon.wait_alert(UNAVAILABLE, "firing", &[("ensemble", "default")]);
    daemon.wait_values("clickhouse_replica_readonly", &[], &[1.0; 2]);
    daemon.wait_values("clickhouse_replica_lost", &[], &[]);

    cluster.ensemble.revive();
    daemon.wait_values("clickhouse_replica_readonly", &[], &[0.0; 2]);
    daemon.wait_values("clickhouse_replica_lost", &[], &[0.0; 2]);
    daemon.wait_resolved(UNAVAILABLE, &[]);
    daemon.wait_resolved(DEGRADED, &[]);
    for alert in [LOST, ALL_LOST] {
        assert_eq!(firing_lines(&daemon, alert), [""; 0], "an outage loses no replica");
    }
}

#[test]
fn the_direct_client_keeps_its_chroot_and_identity_across_an_expiry() {
    let builder = Cluster::builder(&[Version::V25_8; 2]).chroot("/tenant").digest("clickhouse:lab-digest");
    let cluster = builder.four_letter_words("srvr").start();
    cluster.create_table("t", SHORT_LOG);
    let mut operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    operator.wait_quiet();

    for (key, value, cause) in [("chroot", "/other", ""), ("digest", "clickhouse:wrong", "auth_failed")] {
        let mut mistaken = Operator::new(crate::binary(), &cluster, Reading::Direct);
        mistaken.cluster_config()["zookeeper"][key] = json!(value);
        let report = mistaken.expect("ReplwatchBlind", cause, &[]);
        assert_eq!(report.code, Some(3), "a wrong {key} is blindness, and no fault of the cluster: {report}");
    }

    // The session lasts three timeouts.
    operator.config["timeout"] = json!("4s");
    let daemon = operator.start_daemon();
    daemon.wait_values("clickhouse_keeper_up", &[], &[1.0]);
    daemon.wait_values("clickhouse_replica_lost", &R2, &[0.0]);
    let member = &cluster.ensemble.members[0];
    // No other client asks for 12 s, and earlier commands may have left sessions to expire.
    let expiries = || member.log().matches("timeout of 12000ms exceeded").count();
    let before = expiries();
    daemon.freeze();
    cluster.lose_replica(1, 0, "t");
    wait_for_with("the daemon's session to expire", || expiries() > before, || member.log());
    daemon.thaw();
    daemon.wait_values("clickhouse_replica_lost", &R2, &[1.0]);
}

#[test]
fn the_direct_client_keeps_to_what_keeper_accepts() {
    let cluster = Cluster::start(&[Version::V25_8; 2]);
    cluster.create_table("t", SHORT_LOG);
    cluster.zk().create("/keeper/api_version", "2");
    let keeper = KeeperProxy::start(cluster.ensemble.members[0].port);
    let mut operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    operator.cluster_config()["zookeeper"]["hosts"] = json!([keeper.address()]);
    operator.wait_quiet();
    let daemon = operator.start_daemon();
    daemon.wait_values("clickhouse_replica_lost", &R2, &[0.0]);
    daemon.wait_values("clickhouse_keeper_znodes", &[], &[keeper_proxy::MNTR_ZNODES]);
    keeper.allow_words(&["srvr"]);
    daemon.wait_values("clickhouse_keeper_znodes", &[], &[keeper_proxy::SRVR_ZNODES]);

    keeper.allow_words(&["mntr"]);
    daemon.wait_values("clickhouse_keeper_znodes", &[], &[keeper_proxy::MNTR_ZNODES]);
    keeper.allow_words(&[]);
    daemon.wait_values("clickhouse_keeper_znodes", &[], &[]);
    daemon.findings().assert_absent(DEGRADED).assert_absent(UNAVAILABLE);

    keeper.allow_words(&["srvr", "mntr"]);
    keeper.set_ready(false);
    daemon.wait_values("clickhouse_replica_lost", &R2, &[]);
    wait_for_ok("the daemon to stop being green", || {
        let report = daemon.findings();
        if report.is_quiet() { Err(report) } else { Ok(()) }
    });

    cluster.lose_replica(1, 0, "t");
    keeper.set_ready(true);
    daemon.wait_values("clickhouse_replica_lost", &R2, &[1.0]);
    assert_eq!(keeper.offences(), [""; 0], "the client sent what Keeper does not accept");
}
