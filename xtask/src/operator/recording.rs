//! With `RECORD_BUNDLES=DIR`, any test that meets a fault leaves a bundle of it, unless the folder has one.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::Value;

use super::{Operator, Outcome};
use crate::files::{OrPanic, read_file, write_file};

impl Operator {
    /// `outcome` is that of `arguments`, a command that prints JSON.
    pub(super) fn record_new_fault(&self, arguments: &[&str], outcome: &Outcome) {
        let Some(folder) = std::env::var_os("RECORD_BUNDLES").map(PathBuf::from) else { return };
        // A plan is for one cluster.
        if !self.config["clusters"][1].is_null() || arguments.contains(&"--from") {
            return;
        }
        let mut new = faults(outcome);
        new.retain(|fault| !is_recorded(&folder, fault));
        if new.is_empty() {
            return;
        }
        let draft = self.dir().join("recording.json.gz");
        let path = draft.to_str().expect("a path in UTF-8");
        let deep: &[&str] = if arguments.contains(&"--deep") { &["--deep"] } else { &[] };
        let saved = self.run(&[&["bundle", "--output", path], deep].concat());
        assert_eq!(saved.code, 0, "{saved}");
        let replayed =
            faults(&Outcome::of(self.command().args(["check", "--from", path, "--format", "json"])));
        let Some(fault) = new.iter().find(|fault| replayed.contains(fault)) else {
            return eprintln!("Not recorded, since the bundle does not show it: {new:?}");
        };
        let name = fault.trim_end_matches(" -").replace(' ', "-");
        write_file(folder.join(format!("{name}.json.gz")), without_local_paths(&read_file(&draft)));
        // The replay completes this file. Until then, it says which faults the bundle has.
        let lines: String = replayed.iter().map(|fault| format!("check: {fault} \n")).collect();
        write_file(folder.join(format!("{name}.txt")), lines);
    }
}

/// Each finding's alert, and its cause or a dash.
fn faults(outcome: &Outcome) -> Vec<String> {
    let json: Value = serde_json::from_str(&outcome.stdout).unwrap_or_default();
    let holders = json["shards"].as_array().into_iter().flatten().chain([&json]);
    let fault = |finding: &Value| {
        Some(format!("{} {}", finding["alert"].as_str()?, finding["cause"].as_str().unwrap_or("-")))
    };
    holders.filter_map(|holder| holder["findings"].as_array()).flatten().filter_map(fault).collect()
}

fn is_recorded(folder: &Path, fault: &str) -> bool {
    let paths = std::fs::read_dir(folder).or_panic("list RECORD_BUNDLES").flatten().map(|entry| entry.path());
    let mut answers = paths.filter(|path| path.extension().is_some_and(|extension| extension == "txt"));
    answers.any(|path| String::from_utf8_lossy(&read_file(&path)).contains(&format!("check: {fault} ")))
}

fn without_local_paths(bundle: &[u8]) -> Vec<u8> {
    let mut json = String::new();
    GzDecoder::new(bundle).read_to_string(&mut json).or_panic("unpack a bundle");
    let lab = std::env::temp_dir().join("replwatch-lab-");
    let mut packer = GzEncoder::new(Vec::new(), Compression::best());
    let written = packer.write_all(json.replace(&*lab.to_string_lossy(), "/lab/").as_bytes());
    written.and_then(|()| packer.finish()).or_panic("pack a bundle")
}
