//! What the repository shows to users must load, with the real rules and no environment.

use super::Scratch;
use crate::config::load::load_with;
use crate::config::{Alerts, Config, Verify, ZeroCopy, from_yaml};

const ANNOTATED: &str = include_str!("../../../config/replwatch.yaml");

fn load_example(name: &str, text: &str) -> Config {
    let scratch = Scratch(tempfile::tempdir().unwrap());
    scratch.write(name, text);
    load_with(&scratch.0.path().join(name), &crate::rules::specs(), &|_| None)
        .unwrap_or_else(|error| panic!("{error}\n{text}"))
}

#[test]
fn the_annotated_example_shows_the_real_defaults() {
    let config = load_example("replwatch.yaml", ANNOTATED);
    assert_eq!(config, from_yaml(ANNOTATED));
    let Config { clusters, alerts, .. } = config.clone();
    assert_eq!(clusters[0].zero_copy, ZeroCopy::default());
    assert_eq!(clusters[0].verify, Verify::default());
    assert_eq!(alerts.resend_interval, Alerts::default().resend_interval);
    assert_eq!(alerts.inhibit_hold, Alerts::default().inhibit_hold);
    assert_eq!(config, Config { clusters, alerts, ..Config::default() });
}

#[test]
fn the_toml_example_loads() {
    let config = load_example("replwatch.toml", include_str!("../../../config/replwatch.toml"));
    assert_eq!(config.clusters[0].clickhouse.urls.len(), 2);
}

#[test]
fn every_documented_example_loads() {
    let page =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/configuration.md")).unwrap();
    let blocks: Vec<&str> =
        page.split("```yaml").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    assert!(!blocks.is_empty());
    for block in blocks {
        load_example("example.yaml", block);
    }
}
