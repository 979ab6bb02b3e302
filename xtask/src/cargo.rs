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

/// Builds the binary with the profile `dev` or `release`, and returns its path.
pub fn build_replwatch(profile: &str) -> PathBuf {
    let output = cargo()
        .args([
            "build",
            "--bin",
            "replwatch",
            "--message-format=json-render-diagnostics",
            "--profile",
            profile,
        ])
        .stderr(Stdio::inherit())
        .output()
        .or_panic("run cargo");
    assert!(output.status.success(), "replwatch does not build");
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .expect("cargo names the binary that it built")
}
