//! One plan for several tables: what it covers, and its script, which the real clickhouse-client runs.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value;
use xtask::Version::V25_8;
use xtask::{Cluster, Operator, Outcome, Reading, bound_command, tools, wait_for, write_file};

use super::engines::{Engine, Engines};

const NO_MERGES: &str = "max_replicated_merges_in_queue = 0";
/// It tries to end a comment, a literal and a shell word, and to pass for a line of the script's runner.
const AWKWARD: &str = "z's */ $(exit 9)\n--$ exit 9\nSELECT throwIf(1);";

/// Takes `table` as SQL names it.
fn lose_znodes(cluster: &Cluster, table: &str, path: &str) {
    cluster.sql_everywhere(&format!("DETACH TABLE {table} SYNC"));
    cluster.zk().delete_recursively(path);
    cluster.sql_everywhere(&format!("ATTACH TABLE {table}"));
}

fn titles(plan: &Value) -> Vec<&str> {
    let entries = plan["shards"].as_array().expect("a plan has entries");
    entries.iter().filter_map(|entry| entry["title"].as_str()).collect()
}

/// The output of `explain --format sql`, saved as its reader would.
struct Script<'a> {
    operator: &'a Operator,
    text: String,
}

impl<'a> Script<'a> {
    fn of(cluster: &Cluster, operator: &'a Operator) -> Self {
        let outcome = operator.run(&["explain", "--format", "sql"]);
        assert_eq!(outcome.code, 0, "{outcome}");
        let mut text = outcome.stdout;
        for server in &cluster.servers {
            let end = format!("\"$@\"; }} # {}\n", server.url());
            text = text.replace(&end, &format!("--port {} {end}", server.tcp_port));
        }
        write_file(operator.dir().join("plan.sql"), &text);
        let client = tools::clickhouse_client();
        let words = std::iter::once(client.get_program()).chain(client.get_args());
        let words: Vec<_> =
            words.map(|word| format!("'{}'", word.to_string_lossy().replace('\'', r"'\''"))).collect();
        let wrapper = format!("#!/bin/sh\nexec {} \"$@\"\n", words.join(" "));
        let wrapper = write_file(operator.dir().join("clickhouse-client"), wrapper);
        fs::set_permissions(wrapper, Permissions::from_mode(0o755)).expect("cannot make a script executable");
        Self { operator, text }
    }

    fn shell(&self, line: &str) -> Command {
        let mut command = bound_command("sh");
        command.current_dir(self.operator.dir()).arg("-c").arg(format!("PATH=$PWD:$PATH; {line}"));
        command
    }

    /// With the command that its head gives.
    fn run_from(&self, part: &str) -> Outcome {
        let line =
            self.text.lines().find_map(|line| line.strip_prefix("--     sed ")).expect("how to run it");
        Outcome::of(self.shell(&format!("sed {line}")).env("FROM", part))
    }

    fn paste_whole(&self, port: u16) -> Outcome {
        Outcome::of(
            &mut self.shell(&format!("clickhouse-client --host 127.0.0.1 --port {port} -n < plan.sql")),
        )
    }
}

#[test]
fn a_plan_covers_what_was_asked_for() {
    let cluster = Cluster::start(&[V25_8; 2]);
    let operator = Operator::new(crate::binary(), &cluster, Reading::ThroughClickHouse);
    let mut tables = Engines::create(&cluster, "lost", NO_MERGES);
    tables.insert(0, 0, 2);
    tables.sync();
    cluster.create_table("fine", "");
    cluster.sql_everywhere(
        "CREATE MATERIALIZED VIEW d.totals UUID '12345678-0000-4000-8000-000000000001' \
         TO INNER UUID '12345678-0000-4000-8000-000000000002' \
         ENGINE = ReplicatedMergeTree('/totals', '{replica}') ORDER BY a AS SELECT a FROM d.fine",
    );
    cluster.insert(0, "fine", 1);
    cluster.wait_until(1, "SELECT (SELECT count() FROM d.totals) + (SELECT count() FROM d.fine) = 2");
    lose_znodes(&cluster, "d.`.inner_id.12345678-0000-4000-8000-000000000001`", "/totals");
    tables.tables.iter().for_each(|table| lose_znodes(&cluster, &table.quoted(), &table.path));

    let whole = operator.json(&["explain"]);
    let expected = ["d.totals (inner table)", "d.lost_plain", "d.lost_replacing", "d.lost_summing"];
    assert!(titles(&whole) == expected && whole["healthy"] == false, "{whole:#}");
    assert_eq!(titles(&operator.json(&["explain", "d.tot*", "--server", "r2"])), expected[..1]);
    for (arguments, hint) in [(["--server", "r9"], "r1, r2"), (["x.*", "--format=text"], "matches x.*")] {
        let outcome = operator.run(&[&["explain"], &arguments[..]].concat());
        assert!(outcome.code == 3 && outcome.stderr.contains(hint), "{outcome}");
    }
    xtask::carry_out(&cluster, &whole);
    tables.assert_recovered();
    assert_eq!([cluster.count(0, "totals"), cluster.count(1, "totals")], [1, 1]);
}

#[test]
#[ignore = "slow tier"]
fn the_script_spans_servers_and_stops_where_sql_cannot_go_on() {
    let cluster = Cluster::start(&[V25_8; 2]);
    let operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    let mut tables = Engines::of(&cluster, &[Engine::Summing], "lost", NO_MERGES);
    tables.insert(0, 0, 2);
    tables.sync();
    let awkward = format!("d.`{}`", AWKWARD.replace('\n', "\\n"));
    cluster.sql_everywhere(&format!(
        "CREATE TABLE {awkward} (a UInt64) ENGINE = ReplicatedMergeTree('/awkward', '{{replica}}') ORDER BY a"
    ));
    let flag = "/awkward/replicas/r2/is_lost";
    wait_for("r2 to have cloned", || cluster.zk().get(flag) == "0");
    cluster.zk().set(flag, "1");
    tables.tables.iter().for_each(|table| lose_znodes(&cluster, &table.quoted(), &table.path));
    let script = Script::of(&cluster, &operator);

    // The plan starts on r1, and comes to r2 before it restores anything.
    let [on_r2, on_r1] = [1, 0].map(|server| script.paste_whole(cluster.servers[server].tcp_port));
    let part = |pasted: &Outcome| {
        let after = pasted.stderr.split_once("DB::Exception: Part ").map(|(_, after)| after);
        let number =
            after.and_then(|after| after.split_once(" is for ")).map(|(number, _)| number.to_owned());
        number.filter(|_| pasted.code != 0).unwrap_or_else(|| panic!("{pasted}\n{}", script.text))
    };
    assert_eq!(part(&on_r2), "1");
    assert_eq!(cluster.sql(0, "SELECT countIf(is_readonly) FROM system.replicas"), "1", "{on_r1}");
    let stopped = script.run_from(&part(&on_r1));
    assert!(stopped.code == 1 && stopped.stdout.contains("zkCli.sh"), "{stopped}\n{}", script.text);
    let next = stopped.stdout.rsplit("FROM=").next().unwrap_or_default().trim_end().trim_end_matches('.');
    cluster.zk().set(flag, "0");
    let finished = script.run_from(next);
    assert_eq!(finished.code, 0, "{finished}\n{}", script.text);
    tables.assert_recovered();
    assert_eq!(cluster.sql(0, "SELECT name FROM system.tables WHERE name LIKE 'recovery-%'"), "");
}
