//! Carries out a recovery plan exactly as printed: a step that fails is a failure of the plan.

use serde_json::Value;

use crate::cluster::Cluster;
use crate::files::OrPanic;

/// Takes the JSON of `explain`, or one of its `shards`, or one step. Manual steps and decisions are passed over,
/// as a script would.
#[track_caller]
pub fn carry_out(cluster: &Cluster, plan: &Value) {
    if let Some(parts) = plan["shards"].as_array().or(plan["steps"].as_array()) {
        parts.iter().for_each(|part| carry_out(cluster, part));
    } else if let Some(statement) = plan["sql"].as_str() {
        cluster.try_sql(node(cluster, plan), statement).or_panic(format_args!("carry out {plan:#}"));
    } else if let Some(query) = plan["wait_until"].as_str() {
        cluster.wait_until(node(cluster, plan), query);
    } else if plan["znode"].is_object() {
        change_znode(cluster, &plan["znode"]);
    } else {
        assert!(plan["description"].is_string(), "neither a plan nor a step: {plan:#}");
    }
}

fn node(cluster: &Cluster, step: &Value) -> usize {
    let url = step["node"].as_str().unwrap_or_default().trim_end_matches('/');
    let index = cluster
        .servers
        .iter()
        .position(|server| server.url() == url || (server.https_port.is_some() && server.https_url() == url));
    index.unwrap_or_else(|| panic!("the step names no server of the cluster: {step:#}"))
}

fn change_znode(cluster: &Cluster, change: &Value) {
    let path = change["path"].as_str().expect("a znode step has a path");
    let value = change["value"].as_str().unwrap_or_default();
    let version = || {
        let version = change["version"].as_i64().and_then(|version| i32::try_from(version).ok());
        assert!(version.is_some(), "the step has no version: {change}");
        version
    };
    let result = match change["op"].as_str() {
        Some("create") => cluster.zk().try_create(path, value),
        Some("set") => cluster.zk().try_set(path, value, version()),
        Some("delete") => cluster.zk().try_delete(path, version()),
        _ => panic!("unknown znode step: {change}"),
    };
    result.or_panic(format_args!("carry out {change}"));
}
