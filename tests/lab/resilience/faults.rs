//! The fault matrix: each peer, broken in each way and then restored.
//!
//! Each peer has a daemon of its own, which reaches only that peer through a proxy. So the rows run at once on
//! one cluster, and what a daemon does is still owed to one fault.

use std::thread;
use std::time::Duration;

use serde_json::json;
use xtask::{
    Alertmanager, Cluster, Daemon, Fault, Fetch, HTTP, Hdfs, Labels, Operator, Proxy, Reading, Version,
    ZERO_COPY, wait_for, wait_for_ok,
};

use crate::connecting::{change_shipped_password, create_shipped_user, log_in, transitions};

const PASSWORD: &str = "the-right-one";

/// With `for: 0s`, so that even one wrong evaluation is logged.
const DATA_LOSS: [&str; 8] = [
    "ClickHouseReplicaLost",
    "ClickHouseAllReplicasLost",
    "ClickHouseLastGoodReplica",
    "ClickHousePartsLost",
    "ClickHouseObjectsMissing",
    "ClickHouseZeroCopyMissingLocks",
    "ClickHouseZeroCopyStaleLocks",
    "ClickHouseZeroCopyDisabledWhileShared",
];

/// Two collectors may each have a request in flight.
const CONNECTIONS_IN_USE: usize = 2;
/// Prometheus's default.
const SCRAPE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Peer {
    ClickHouse,
    ZooKeeper,
    S3,
    WebHdfs,
    Alertmanager,
}

impl Peer {
    /// The gauge that says whether it is reached.
    fn gauge(self) -> (&'static str, &'static Labels<'static>) {
        match self {
            Self::ClickHouse => ("replwatch_collector_up", &[("collector", "server")]),
            Self::ZooKeeper => ("replwatch_collector_up", &[("collector", "znodes")]),
            Self::S3 | Self::WebHdfs => ("clickhouse_object_store_up", &[]),
            Self::Alertmanager => ("replwatch_alertmanager_up", &[]),
        }
    }

    /// Alerts that fire throughout: one rests on ClickHouse, one on ZooKeeper and one on the watched store.
    fn standing_alerts(self) -> [&'static str; 3] {
        let of_store = if self == Self::WebHdfs {
            "ClickHouseObjectStoreDegraded"
        } else {
            "ClickHouseBucketUnversioned"
        };
        ["ClickHouseNoLeader", "ClickHouseReplicaInactive", of_store]
    }

    /// A family whose values come from it alone.
    fn family(self) -> Option<&'static str> {
        match self {
            Self::ClickHouse => Some("clickhouse_replica_queue_entries"),
            Self::ZooKeeper => Some("clickhouse_replica_lost"),
            Self::S3 => Some("clickhouse_object_store_versioned"),
            Self::WebHdfs => Some("clickhouse_object_store_hdfs_safe_mode"),
            Self::Alertmanager => None,
        }
    }
}

struct Lab {
    cluster: Cluster,
    hdfs: Hdfs,
    alertmanager: Alertmanager,
}

#[test]
#[ignore = "slow tier"]
fn every_peer_may_fail_in_every_way_and_come_back() {
    let lab = Lab::start();
    thread::scope(|scope| {
        for peer in [Peer::ClickHouse, Peer::ZooKeeper, Peer::S3, Peer::WebHdfs, Peer::Alertmanager] {
            let (lab, named) = (&lab, thread::Builder::new().name(format!("{peer:?}")));
            named.spawn_scoped(scope, move || Row::start(lab, peer).play()).unwrap();
        }
    });
}

impl Lab {
    fn start() -> Self {
        let hdfs = Hdfs::start();
        hdfs.set_safe_mode(true);
        let cluster = Cluster::builder(&[Version::V25_8]).minio().digest("zk:secret").start();
        create_shipped_user(&cluster, PASSWORD);
        cluster.create_table("shared", ZERO_COPY);
        cluster.insert(0, "shared", 2);
        cluster.create_table("leaderless", "replicated_can_become_leader = 0");
        let path = cluster.create_table("t", "");
        // A second replica, which is registered and inactive.
        let engine = format!("ReplicatedMergeTree('{path}', 'r2') PARTITION BY a % 2 ORDER BY a");
        cluster.sql(0, &format!("CREATE TABLE d.twin (a UInt64, b String) ENGINE = {engine}"));
        wait_for("the twin to clone", || cluster.zk().get(&format!("{path}/replicas/r2/is_lost")) == "0");
        cluster.sql(0, "DETACH TABLE d.twin SYNC");
        Self { cluster, hdfs, alertmanager: Alertmanager::launch() }
    }
}

struct Row<'a> {
    lab: &'a Lab,
    peer: Peer,
    proxy: Proxy,
    operator: Operator,
    daemon: Daemon,
}

impl<'a> Row<'a> {
    fn start(lab: &'a Lab, peer: Peer) -> Self {
        let cluster = &lab.cluster;
        let proxy = Proxy::start(match peer {
            Peer::ClickHouse => cluster.servers[0].http_port,
            Peer::ZooKeeper => cluster.ensemble.members[0].port,
            Peer::S3 => cluster.minio().port,
            Peer::WebHdfs => lab.hdfs.http_port,
            Peer::Alertmanager => lab.alertmanager.port,
        });
        let mut operator = Operator::new(crate::binary(), cluster, Reading::Direct);
        operator.config["timeout"] = json!("3s");
        operator.config["alerts"] = json!({"resend_interval": "1s"});
        operator.short_grace();
        operator.watch_store(if peer == Peer::WebHdfs {
            lab.hdfs.store_config()
        } else {
            cluster.minio().store_config()
        });
        for alert in peer.standing_alerts().into_iter().chain(DATA_LOSS) {
            operator.rule(alert, json!({"for": "0s"}));
        }
        let (url, config) = (json!(proxy.url()), operator.cluster_config());
        match peer {
            Peer::ClickHouse => {
                config["clickhouse"]["urls"] = url;
                log_in(&mut operator, "shipped", PASSWORD);
            }
            Peer::ZooKeeper => config["zookeeper"]["hosts"] = json!([proxy.address()]),
            Peer::S3 => config["object_stores"][0]["s3"]["endpoint"] = url,
            Peer::WebHdfs => config["object_stores"][0]["hdfs"]["namenodes"] = url,
            Peer::Alertmanager => operator.send_alerts_to(&proxy.url()),
        }
        let daemon = operator.start_daemon();
        Self { lab, peer, proxy, operator, daemon }
    }

    fn play(&self) {
        for alert in self.peer.standing_alerts() {
            self.daemon.wait_alert(alert, "firing", &[]);
        }
        self.wait_until_reached(true, "at the start");
        // Alertmanager's reply has no body to fail in.
        let error =
            if self.peer == Peer::Alertmanager { Fault::reply(500, "") } else { Fault::ErrorMidStream };
        for (cell, fault) in [
            ("refused", Fault::Refuse),
            ("hung", Fault::Hang),
            ("dripping", Fault::Drip),
            ("cut in mid-reply", Fault::Cut),
            ("garbage", Fault::Garbage),
            ("an error in mid-stream", error),
        ] {
            let (connections, accepts) = (self.proxy.total_connections(), fault != Fault::Refuse);
            self.proxy.set(fault);
            self.wait_until_reached(false, cell);
            if accepts {
                self.wait_until_retries_are_not_piled_up(connections, cell);
            }
            self.recover(cell, || self.proxy.set(Fault::Pass));
        }
        let cell = "credentials revoked";
        self.revoke_credentials();
        self.wait_until_reached(false, cell);
        self.recover(cell, || self.restore_credentials());
    }

    fn revoke_credentials(&self) {
        match self.peer {
            Peer::ClickHouse => change_shipped_password(&self.lab.cluster, "another"),
            // The znodes keep their ACL, which ClickHouse needs; the daemon's identity stops matching it.
            Peer::ZooKeeper => {
                let mut config = self.operator.config.clone();
                config["clusters"][0]["zookeeper"]["digest"] = json!("zk:another");
                self.daemon.reload(&config);
            }
            // The other rows share these servers, so the proxy refuses in their place.
            Peer::S3 => self.proxy.set(Fault::reply(403, "<Error><Code>InvalidAccessKeyId</Code></Error>")),
            Peer::WebHdfs => {
                self.proxy
                    .set(Fault::reply(403, r#"{"RemoteException":{"exception":"AccessControlException"}}"#));
            }
            Peer::Alertmanager => self.proxy.set(Fault::reply(401, "Unauthorized")),
        }
    }

    fn restore_credentials(&self) {
        match self.peer {
            Peer::ClickHouse => change_shipped_password(&self.lab.cluster, PASSWORD),
            Peer::ZooKeeper => self.daemon.reload(&self.operator.config),
            _ => self.proxy.set(Fault::Pass),
        }
    }

    fn wait_until_reached(&self, reached: bool, cell: &str) {
        let ((gauge, labels), peer) = (self.peer.gauge(), self.peer);
        wait_for_ok(&format!("{peer:?}, {cell}: {gauge} to be {reached}, and its values to follow"), || {
            let metrics = self.daemon.metrics();
            let up = metrics.values(gauge, labels);
            let values = peer.family().map(|family| metrics.values(family, &[]));
            let follow = values.as_ref().is_none_or(|values| values.is_empty() != reached);
            if up == [f64::from(reached)] && follow { Ok(()) } else { Err(format!("{up:?} and {values:?}")) }
        });
    }

    fn wait_until_retries_are_not_piled_up(&self, earlier_connections: usize, cell: &str) {
        wait_for_ok(&format!("{:?}, {cell}: abandoned requests to be closed", self.peer), || {
            let (made, open) =
                (self.proxy.total_connections() - earlier_connections, self.proxy.open_connections());
            let is_bounded = made > CONNECTIONS_IN_USE && open <= CONNECTIONS_IN_USE;
            if is_bounded { Ok(()) } else { Err(format!("{open} of {made} connections are open")) }
        });
    }

    fn recover(&self, cell: &str, restore: impl FnOnce()) {
        let (daemon, name) = (&self.daemon, format!("{:?}, {cell}", self.peer));
        let scrape = HTTP.get(format!("{}/metrics", daemon.url)).timeout(SCRAPE_TIMEOUT).fetch_text();
        assert!(scrape.is_ok(), "{name}: {scrape:?}");
        restore();
        self.wait_until_reached(true, cell);

        let (report, log) = (daemon.findings(), daemon.log());
        for alert in self.peer.standing_alerts() {
            let stands = report.find_all(alert, "", &[]).iter().any(|found| found["state"] != "pending");
            assert!(
                stands && transitions(daemon, alert, "resolved") == 0,
                "{name}: {alert} ended: {report}\n{log}"
            );
        }
        for alert in DATA_LOSS {
            assert!(
                !report.has(alert) && transitions(daemon, alert, "firing") == 0,
                "{name}: {alert}: {log}"
            );
        }
        println!("passed: {name}");
    }
}
