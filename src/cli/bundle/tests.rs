//! Replays the bundles in `tests/bundles`, which were saved from faults on real servers.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;
use futures::executor::block_on;
use serde_json::Value;

use super::replay;
use crate::bundle::{Bundle, file};
use crate::cli::explain::{Scope, of_bundle};
use crate::cli::table_pattern::Selection;
use crate::fixture::assert_golden;
use crate::outputs::explanation::{script, text};
use crate::plans::explanation::Explanation;
use crate::plans::step::Step;
use crate::rules::finding::Finding;

fn recorded() -> Vec<(String, PathBuf)> {
    let entries = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/bundles")).unwrap();
    let named =
        |path: PathBuf| Some((path.file_name()?.to_str()?.strip_suffix(".json.gz")?.to_owned(), path));
    let all: Vec<_> = entries.filter_map(|entry| named(entry.unwrap().path())).collect();
    assert!(!all.is_empty());
    all
}

fn findings(bundle: &Bundle) -> Vec<Finding> {
    bundle.clusters.iter().flat_map(|capture| replay(bundle, capture).report().findings()).collect()
}

/// The alert, and its cause or a dash.
fn fault(finding: &Finding) -> String {
    format!("{} {}", finding.rule.name, finding.cause.map_or("-", Into::into))
}

/// Such as `require, 2 sql, confirm(sql!)`, where `!` marks a step that can drop or detach data.
fn kinds(steps: &[Step]) -> String {
    let kind = |step: &Step| {
        let name = serde_json::to_value(step).unwrap()["kind"].as_str().unwrap().to_owned();
        let inner = step.if_accepted().map(|inner| format!("({})", kinds(inner))).unwrap_or_default();
        format!("{name}{}{inner}", if step.destructive { "!" } else { "" })
    };
    let all: Vec<_> = steps.iter().map(kind).collect();
    let counted = |same: &[String]| {
        if same.len() == 1 { same[0].clone() } else { format!("{} {}", same.len(), same[0]) }
    };
    all.chunk_by(PartialEq::eq).map(counted).collect::<Vec<_>>().join(", ")
}

fn plan_lines(command: &str, plan: &Explanation) -> Vec<String> {
    let entries = plan.shards.iter().filter(|entry| !entry.healthy).map(|entry| {
        let source = entry.source_replica.as_ref().map(|name| format!(" from {name}")).unwrap_or_default();
        format!("{command}: {}{source}: {}", entry.key, kinds(&entry.steps)).trim_end().to_owned()
    });
    entries.collect()
}

/// What must not change by accident. Sentences are free to.
fn answers(bundle: &Bundle) -> String {
    let line = |finding: &Finding| {
        let labels: Vec<_> = finding.labels.iter().map(|(name, value)| format!("{name}={value}")).collect();
        format!("check: {} {} {}", fault(finding), finding.severity, labels.join(" "))
    };
    let mut lines: Vec<_> = findings(bundle).iter().map(line).collect();
    lines.sort();
    let whole = block_on(of_bundle(bundle, &Scope::default())).unwrap();
    lines.extend(plan_lines("explain", &whole));
    let tables = whole.shards.iter().filter_map(|entry| entry.database.clone().zip(entry.table.clone()));
    for name in BTreeSet::from_iter(tables) {
        let scope = Scope { selection: Some(Selection::One(name)), ..Scope::default() };
        lines.extend(plan_lines("explain TABLE", &block_on(of_bundle(bundle, &scope)).unwrap()));
    }
    lines.join("\n") + "\n"
}

#[test]
fn each_recorded_fault_gives_its_findings_and_its_plan() {
    for (name, path) in recorded() {
        let bundle = file::read(&path).unwrap();
        // The name is what the cluster itself gave, so no update of the expected answers can lose it.
        let mut faults = findings(&bundle).into_iter().map(|finding| fault(&finding));
        assert!(
            faults.any(|fault| fault.trim_end_matches(" -").replace(' ', "-") == name),
            "{name} is not found"
        );
        assert_golden(&format!("tests/bundles/{name}.txt"), &answers(&bundle));
    }
}

/// The JSON pointer of every number and string.
fn leaves(json: &Value, at: &str) -> Vec<String> {
    let escaped = |key: &str| key.replace('~', "~0").replace('/', "~1");
    match json {
        Value::Object(fields) => {
            let fields = fields.iter().filter(|(key, _)| *key != "schema");
            fields.flat_map(|(key, value)| leaves(value, &format!("{at}/{}", escaped(key)))).collect()
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .flat_map(|(index, item)| leaves(item, &format!("{at}/{index}")))
            .collect(),
        Value::Number(_) | Value::String(_) => vec![at.to_owned()],
        _ => Vec::new(),
    }
}

#[test]
fn text_that_was_put_into_a_bundle_stays_text() {
    const HOSTILE: &str = "\u{1b}[2J\n--$ forged";
    let mut all = recorded();
    all.sort();
    let (directory, mut random, mut opened) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(14), 0);
    let edited = directory.path().join("edited.json");
    for (name, path) in all {
        let mut unpacked = String::new();
        GzDecoder::new(std::fs::File::open(path).unwrap()).read_to_string(&mut unpacked).unwrap();
        let mut json: Value = serde_json::from_str(&unpacked).unwrap();
        for pointer in leaves(&json, "") {
            // Names of parts and variants would only make it damaged.
            let is_free_text = |text: &str| text.contains(' ') || pointer.ends_with("/shown");
            if let Some(Value::String(text)) = json.pointer_mut(&pointer)
                && is_free_text(text)
                && random.bool()
            {
                *text += HOSTILE;
            }
        }
        std::fs::write(&edited, json.to_string()).unwrap();
        let Ok(bundle) = file::read(&edited) else { continue };
        opened += 1;
        let plan = block_on(of_bundle(&bundle, &Scope::default())).unwrap();
        for output in [text(&plan, "repair"), script(&plan)] {
            assert!(!output.contains('\u{1b}') && !output.contains("\n--$ forged"), "{name}: {output}");
        }
    }
    assert!(opened > 0);
}
