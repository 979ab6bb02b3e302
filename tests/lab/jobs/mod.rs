//! Does each job of `docs/jobs.md` in turn on one cluster, with the page's own commands.

mod page;

use std::cell::Cell;
use std::os::unix::fs::symlink;

use serde_json::json;
use xtask::Version::V25_8;
use xtask::{Alertmanager, Cluster, Operator, Reading, tools, wait_for, wait_for_ok, write_file};

use self::page::Page;

const TABLE: &str = "t";
/// A merge would close a gap, by destroying its rows.
const NO_MERGES: &str = "max_replicated_merges_in_queue = 0";

struct Site {
    cluster: Cluster,
    operator: Operator,
    alertmanager: Alertmanager,
    page: Page,
    rows: Cell<u64>,
}

#[test]
#[ignore = "slow tier"]
fn every_job_is_done_with_the_commands_of_its_page() {
    let mut site = Site::start();
    site.restart();
    site.replace();
    site.add();
    site.retire();
    site.lose_zookeeper();
    site.make_the_counts_differ();
    site.maintain();
    site.page.assert_all_were_run();
}

impl Site {
    /// The third server runs, but is neither watched nor a replica yet.
    fn start() -> Self {
        let (cluster, alertmanager) = (Cluster::start(&[V25_8; 3]), Alertmanager::launch());
        cluster.create_table_on(&[0, 1], TABLE, NO_MERGES);
        let mut operator = Operator::new(crate::binary(), &cluster, Reading::ThroughClickHouse);
        operator.cluster_config()["name"] = json!("prod");
        symlink(tools::amtool(), operator.dir().join("amtool")).expect("put amtool on the shell's PATH");
        let password_file = write_file(operator.dir().join("password"), "");
        let page = Page::with(&[
            ("ch2:8123", cluster.servers[1].label()),
            ("ch3:8123", cluster.servers[2].label()),
            ("zk1:2181", cluster.ensemble.hosts().join(",")),
            ("http://alertmanager:9093", alertmanager.url.clone()),
            ("shop.orders", format!("d.{TABLE}")),
            ("USER=admin", "USER=default".to_owned()),
            ("/run/secrets/admin", password_file.display().to_string()),
        ]);
        let mut site = Self { cluster, operator, alertmanager, page, rows: Cell::new(0) };
        site.watch_servers(2);
        site.insert(1);
        site
    }

    fn watch_servers(&mut self, count: usize) {
        let urls: Vec<_> = self.cluster.servers[..count].iter().map(|server| server.url()).collect();
        self.operator.cluster_config()["clickhouse"]["urls"] = json!(urls);
    }

    #[track_caller]
    fn run(&mut self, job: &str, command: &str) -> String {
        self.page.run(&self.operator, job, command, 0)
    }

    /// The job's `wait` begins before the server answers.
    fn start_and_wait(&mut self, job: &str, server: usize) {
        std::thread::scope(|scope| {
            scope.spawn(|| self.cluster.restart(server));
            self.page.run(&self.operator, job, "wait", 0);
        });
    }

    fn insert(&self, server: usize) {
        self.cluster.insert(server, TABLE, 2);
        self.rows.set(self.rows.get() + 2);
    }

    /// It does not wait: the job's last command must have done so.
    #[track_caller]
    fn assert_has_every_row(&self, server: usize) {
        let rows = self.rows.get();
        let keys = self.cluster.sql(server, "SELECT count(), sum(a) FROM d.t");
        assert_eq!(keys, format!("{rows}\t{}", rows * (rows + 1) / 2));
    }

    fn restart(&mut self) {
        let job = "Restart a server";
        self.run(job, "ok-to-stop");
        self.cluster.stop_replica(1, TABLE);
        self.insert(0);
        self.start_and_wait(job, 1);
        self.assert_has_every_row(1);
    }

    fn replace(&mut self) {
        let job = "Replace a server";
        self.insert(1);
        self.run(job, "ok-to-drop");
        self.cluster.stop_replica(1, TABLE);
        std::fs::remove_dir_all(self.cluster.servers[1].dir().join("data")).expect("wipe the server's disk");
        self.cluster.restart(1);
        self.run(job, "repair");
        self.run(job, "verify");
        self.assert_has_every_row(1);
    }

    fn add(&mut self) {
        let job = "Add a server";
        self.watch_servers(3);
        self.run(job, "repair");
        self.run(job, "wait");
        self.assert_has_every_row(2);
    }

    fn retire(&mut self) {
        let job = "Retire a server";
        self.insert(2);
        self.run(job, "ok-to-drop");
        self.cluster.stop_replica(2, TABLE);
        self.run(job, "repair");
        self.watch_servers(2);
        self.run(job, "check");
        assert!(!self.cluster.zk().exists(&self.cluster.replica_path(2, TABLE)));
        self.assert_has_every_row(0);
    }

    fn lose_zookeeper(&mut self) {
        let job = "ZooKeeper is lost";
        self.cluster.ensemble.wipe();
        self.operator.expect("ClickHouseReplicaReadOnly", "metadata_missing", &[("replica", "r1")]);
        self.operator.expect("ClickHouseReplicaReadOnly", "metadata_missing", &[("replica", "r2")]);
        self.run(job, "bundle");
        assert!(self.operator.dir().join("incident.json.gz").exists());
        assert!(self.run(job, "explain").contains("SYSTEM RESTORE REPLICA"));
        self.run(job, "repair");
        self.run(job, "verify");
        (0..2).for_each(|server| self.assert_has_every_row(server));
    }

    fn make_the_counts_differ(&mut self) {
        let (job, cluster) = ("The counts differ", &self.cluster);
        let queue = format!("{}/queue", cluster.replica_path(1, TABLE));
        wait_for("an empty queue", || cluster.zk().children(&queue).is_empty());
        cluster.sql(1, "SYSTEM STOP FETCHES d.t");
        self.insert(0);
        wait_for("both entries", || cluster.zk().children(&queue).len() == 2);
        cluster.sql(1, "DETACH TABLE d.t SYNC");
        cluster
            .zk()
            .children(&queue)
            .iter()
            .for_each(|entry| cluster.zk().delete(&format!("{queue}/{entry}")));
        cluster.sql(1, "ATTACH TABLE d.t");
        cluster.wait_healthy(1, TABLE);
        let differences = self.page.run(&self.operator, job, "verify", 2);
        assert!(differences.contains("r2"), "{differences}");
        self.run(job, "repair");
        self.assert_has_every_row(1);
    }

    fn maintain(&mut self) {
        let (job, alert) = ("Maintenance", "ClickHouseNodeUnreachable");
        self.operator.send_alerts_to(&self.alertmanager.url);
        self.operator.rule(alert, json!({"for": "0s"}));
        let daemon = self.operator.start_daemon();
        self.operator.config["listen"] = json!(daemon.address());
        crate::paging::wait_all_clear(&daemon);
        self.run(job, "ok-to-stop");
        self.run(job, "amtool");
        self.cluster.stop_replica(1, TABLE);
        self.insert(0);
        wait_for_ok("the alert to be silenced", || {
            let active = self.alertmanager.wait_alert(alert, &[]);
            if active["status"]["state"] == "suppressed" { Ok(()) } else { Err(active) }
        });
        self.start_and_wait(job, 1);
        self.assert_has_every_row(1);
        assert!(self.run(job, "history").contains(alert));
    }
}
