//! Runs cargo on the workspace from inside a cargo command.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::files::{OrPanic, workspace_root};

pub fn cargo() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(workspace_root());
    // These describe the outer package, and build scripts that watch them would run again.
    for (key, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| key.to_string_lossy().starts_with(prefix)) {
            command.env_remove(key);
        }
    }
    command
}

/// Builds `replwatch` or `xtask` with the profile `dev` or `release`, and returns its path. The whole workspace
/// is selected, since each package alone would give the dependencies other features, and build them again.
pub fn build(binary: &str, profile: &str) -> PathBuf {
    let output = cargo()
        .args(["build", "--workspace", "--bin", binary, "--profile", profile])
        .arg("--message-format=json-render-diagnostics")
        .stderr(Stdio::inherit())
        .output()
        .or_panic("run cargo");
    assert!(output.status.success(), "{binary} does not build");
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .expect("cargo names the binary that it built")
}
