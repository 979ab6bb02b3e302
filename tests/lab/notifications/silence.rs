//! One server is down for maintenance, under one silence. Its alerts go out directly and through Prometheus.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use xtask::{
    Cluster, Operator, Prometheus, Reading, SHORT_LOG, Version, has_labels, wait_for_ok, write_file,
};

use super::post;
use crate::paging::Pager;

const SITE: &str = "https://ops.example/replwatch";
const LOST: &str = "ClickHouseReplicaLost";
const SENDS_STUCK: &str = "ClickHouseDistributedSendsStuck";
const SYMPTOMS: [&str; 6] = [
    LOST,
    SENDS_STUCK,
    "ClickHouseReplicaInactive",
    "ClickHouseNoActiveReplica",
    "ClickHouseDatabaseReplicaUnhealthy",
    "ClickHouseDDLStuck",
];

#[test]
#[ignore = "slow tier"]
fn one_silence_covers_a_servers_maintenance_and_nothing_else() {
    let (cluster, pagers) = (Cluster::start(&[Version::V25_8; 2]), [Pager::start(), Pager::start()]);
    let [kept, down] = [0, 1].map(|index| cluster.servers[index].label());
    cluster.create_table("t", SHORT_LOG);
    cluster.create_table("roomy", "");
    cluster.create_table_on(&[1], "alone", "");
    cluster.sql_everywhere(
        "CREATE DATABASE r ENGINE = Replicated('/clickhouse/databases/r', '{shard}', '{replica}')",
    );
    // It returns once both replicas of the database run.
    cluster.sql(0, "CREATE TABLE r.ready (a UInt8) ENGINE = Memory");
    let shard =
        format!("<node><host>127.0.0.1</host><port>{}</port></node>", cluster.sql(1, "SELECT tcpPort()"));
    cluster.servers[0]
        .write_config("second", &format!("<remote_servers><second>{shard}</second></remote_servers>"));
    cluster.sql(0, "SYSTEM RELOAD CONFIG");
    for table in ["waiting", "stopped"] {
        cluster.sql(0, &format!("CREATE TABLE d.{table} AS d.roomy ENGINE = Distributed(second, d, roomy)"));
    }

    let mut operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    operator.config["external_url"] = json!(SITE);
    operator.send_alerts_to(pagers[0].url());
    SYMPTOMS.iter().for_each(|alert| operator.rule(alert, json!({"for": "0s"})));
    operator.rule("ClickHouseDDLStuck", json!({"threshold": "1s"}));
    // It would inhibit most of the others.
    operator.rule("ClickHouseNodeUnreachable", json!({"enabled": false}));
    operator.rule("ReplwatchHeartbeat", json!({"enabled": false}));
    let daemon = operator.start_daemon();
    let scraping = Prometheus::builder().scrape(&daemon.address());
    let _prometheus =
        scraping.rules(&operator.run(&["rules"]).stdout).alertmanager(&pagers[1].alertmanager).start();
    let now = Timestamp::now();
    let silence = json!({
        "matchers": [{"name": "server", "value": down, "isRegex": false}],
        "startsAt": now.to_string(), "endsAt": (now + SignedDuration::from_hours(1)).to_string(),
        "createdBy": "operator", "comment": "maintenance",
    });
    pagers.iter().for_each(|pager| post(pager, "silences", &silence));
    crate::paging::wait_all_clear(&daemon);

    cluster.lose_replica(1, 0, "t");
    cluster.sql(0, "CREATE DATABASE later ON CLUSTER lab SETTINGS distributed_ddl_task_timeout = 0");
    cluster.sql(0, "SYSTEM STOP DISTRIBUTED SENDS d.stopped");
    for table in ["waiting", "stopped"] {
        cluster.sql(
            0,
            &format!("INSERT INTO d.{table} SETTINGS distributed_foreground_insert = 0 VALUES (1, '')"),
        );
    }
    cluster.wait_until(0, "SELECT now() - max(query_create_time) > 2 FROM system.distributed_ddl_queue");
    let began = pagers.each_ref().map(|pager| pager.wait_active(LOST));

    // The new process has never seen that server, and reads the DDL queue at once.
    operator.config["listen"] = json!(daemon.address());
    write_file(&daemon.config_file, operator.config.to_string());
    daemon.restart();
    for (pager, began) in pagers.iter().zip(began) {
        for alert in SYMPTOMS {
            let active = pager.alertmanager.wait_alert(alert, &[("server", &down)]);
            assert_eq!(active["status"]["state"], "suppressed", "{active:#}");
        }
        pager.wait_notified(SENDS_STUCK, "firing");
        for page in pager.alertmanager.webhook.notifications() {
            let is_the_real_fault =
                |alert: &Value| has_labels(alert, &[("server", &kept), ("table", "stopped")]);
            assert!(page["alerts"].as_array().unwrap().iter().all(is_the_real_fault), "{page:#}");
        }
        let lost = pager.wait_active(LOST);
        assert_eq!((&lost["fingerprint"], &lost["startsAt"]), (&began["fingerprint"], &began["startsAt"]));
        assert_eq!(lost["annotations"]["page_url"], format!("{SITE}/table?cluster=lab&database=d&table=t"));
    }
    daemon.wait_alert("ReplwatchBlind", "pending", &[("server", &down), ("target", &down)]);
    wait_for_ok("Prometheus to tell the cause", || {
        let summary = pagers[1].wait_active(LOST)["annotations"]["summary"].clone();
        let expected = "r2 of d.t is lost, and must clone a peer. Cause: log outran replica. Change nothing yet. \
                        Run `replwatch explain d.t`.";
        if summary == expected { Ok(()) } else { Err(summary) }
    });
}
