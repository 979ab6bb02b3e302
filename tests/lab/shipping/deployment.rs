//! Each deployment file, judged by its own tool. None of this runs a container or a unit.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use xtask::{Outcome, bound_command, temp_dir, tools, workspace_root, write_file};

use crate::commands::succeed;

const CHART: &str = "deploy/helm/replwatch";
const STATE_DIR: &str = "/var/lib/replwatch";

/// Runs in the checkout, with the variables that the deployed configurations name.
fn tool(program: PathBuf) -> Command {
    let mut command = bound_command(program);
    let variables = ["REPLWATCH_CLICKHOUSE_PASSWORD", "MINIO_ROOT_PASSWORD", "GRAFANA_PASSWORD"];
    command.current_dir(workspace_root()).envs(variables.map(|name| (name, "a-placeholder")));
    command
}

fn from_conda(spec: &str, program: &str) -> Command {
    tool(tools::conda(spec).join("bin").join(program))
}

fn check_config(file: &Path) {
    succeed(tool(crate::binary()).args(["config", "check", "--config"]).arg(file));
}

#[test]
#[ignore = "slow tier"]
fn the_chart_renders_a_valid_config_and_valid_rules() {
    let helm = || from_conda("kubernetes-helm=4.2.0", "helm");
    let (dir, altinity) = (temp_dir(), format!("--values={CHART}/values-altinity.yaml"));
    for values in [None, Some(&altinity)] {
        succeed(helm().args(["lint", "--strict", CHART]).args(values));
        let rendered = succeed(helm().args(["template", "replwatch", CHART]).args(values));
        let objects: Vec<Value> = serde_saphyr::from_multiple(&rendered).expect("the chart renders YAML");

        let config = objects.iter().find_map(|object| object["data"]["replwatch.yaml"].as_str());
        let config = config.unwrap_or_else(|| panic!("no configuration in {rendered}"));
        check_config(&write_file(dir.path().join("replwatch.yaml"), config));

        let rules = objects.iter().find(|object| object["kind"] == "PrometheusRule");
        assert_eq!(rules.is_some(), values.is_some(), "only the Altinity values turn the rules on");
        if let Some(rules) = rules {
            assert!(!rules.to_string().contains("127.0.0.1"), "an alert links to loopback");
            let file = write_file(dir.path().join("rules.yml"), rules["spec"].to_string());
            succeed(tool(tools::promtool()).args(["check", "rules"]).arg(file));
        }
    }
}

#[test]
#[ignore = "slow tier"]
fn each_pod_of_the_chart_has_a_writable_folder_of_its_own() {
    let pods = |settings: &str| {
        let mut helm = from_conda("kubernetes-helm=4.2.0", "helm");
        let rendered = succeed(helm.args(["template", "replwatch", CHART, "--set", settings]));
        let objects: Vec<Value> = serde_saphyr::from_multiple(&rendered).expect("the chart renders YAML");
        objects.into_iter().find(|object| object["spec"]["replicas"] == 2).expect("two pods")
    };
    let named = |list: &Value, name: &str| {
        list.as_array().into_iter().flatten().find(|item| item["name"] == name).cloned()
    };
    let fleeting = pods("replicaCount=2");
    let lasting = pods("replicaCount=2,persistence.enabled=true,config.state_dir=/data");
    for (workload, folder) in [(&fleeting, STATE_DIR), (&lasting, "/data")] {
        let pod = &workload["spec"]["template"]["spec"];
        let container = &pod["containers"][0];
        assert_eq!(named(&container["env"], "REPLWATCH_STATE_DIR").unwrap()["value"], folder);
        assert_eq!(
            named(&container["volumeMounts"], "state"),
            Some(json!({"name": "state", "mountPath": folder}))
        );
        assert_eq!(pod["securityContext"]["fsGroup"], pod["securityContext"]["runAsGroup"]);
    }
    let volume = |workload: &Value| named(&workload["spec"]["template"]["spec"]["volumes"], "state");
    assert_eq!(volume(&fleeting), Some(json!({"name": "state", "emptyDir": {}})));
    assert_eq!((&lasting["kind"], volume(&lasting)), (&json!("StatefulSet"), None));
    assert_eq!(lasting["spec"]["volumeClaimTemplates"][0]["metadata"]["name"], "state");
}

#[test]
fn the_unit_the_image_and_the_stack_provide_the_folder_that_they_name() {
    let variable = format!("REPLWATCH_STATE_DIR={STATE_DIR}");
    for (file, lines) in [
        (
            "deploy/systemd/replwatch.service",
            vec!["StateDirectory=replwatch".to_owned(), format!("Environment={variable}")],
        ),
        ("Dockerfile", vec![format!("VOLUME {STATE_DIR}"), format!("ENV {variable}")]),
        ("deploy/compose/compose.yaml", vec![format!("- state:{STATE_DIR}")]),
    ] {
        let text = fs::read_to_string(workspace_root().join(file)).unwrap();
        for wanted in lines {
            assert!(text.lines().any(|line| line.trim() == wanted), "{file} lacks {wanted}");
        }
    }
}

#[test]
#[ignore = "slow tier"]
fn the_compose_stack_is_valid() {
    let mut compose = from_conda("docker-compose=5.5.1", "docker-compose");
    succeed(compose.args(["--file", "deploy/compose/compose.yaml", "config", "--quiet"]));
    check_config(Path::new("deploy/compose/replwatch.yaml"));
    // Its rule file is mounted beside it only in the container.
    succeed(tool(tools::promtool()).args([
        "check",
        "config",
        "--syntax-only",
        "deploy/compose/prometheus.yml",
    ]));
}

#[test]
#[ignore = "slow tier"]
fn the_prometheus_and_alertmanager_files_are_valid() {
    succeed(tool(tools::promtool()).args(["check", "config", "deploy/prometheus/prometheus.yml"]));
    let file = "deploy/alertmanager/alertmanager.yml";
    succeed(tool(tools::amtool()).args(["check-config", file]));
    for (alert, receiver) in
        [("ReplwatchHeartbeat", "dead-mans-switch"), ("ClickHouseReplicaLost", "on-call")]
    {
        let mut amtool = tool(tools::amtool());
        amtool.args(["config", "routes", "test", "--config.file", file]).arg(format!("alertname={alert}"));
        assert_eq!(succeed(&mut amtool).trim(), receiver, "the receiver of {alert}");
    }
}

#[test]
#[ignore = "slow tier"]
fn the_workflow_is_valid() {
    succeed(from_conda("actionlint=1.7.12", "actionlint").arg(".github/workflows/ci.yml"));
}

#[test]
#[ignore = "slow tier"]
fn the_systemd_unit_is_valid() {
    let unit = fs::read_to_string(workspace_root().join("deploy/systemd/replwatch.service")).unwrap();
    // The tool wants every program that a unit names to exist.
    let binary = fs::canonicalize(crate::binary()).unwrap();
    let unit = unit.replace("/usr/local/bin/replwatch", &format!("\"{}\"", binary.display()));
    let dir = temp_dir();
    let file = write_file(dir.path().join("replwatch.service"), unit);
    let outcome = Outcome::of(tool(tools::require("systemd-analyze", "systemd")).arg("verify").arg(file));
    // An unknown key is only a warning, and so are the faults of the machine's own units.
    assert!(outcome.code == 0 && !outcome.stderr.contains("replwatch.service"), "{outcome}");
}
