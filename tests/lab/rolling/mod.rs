//! The rolling restart, and the daemon's part in the gates.

mod daemon;
mod restart;
mod script;
mod traffic;

use std::process::Command;

use xtask::{bound_command, workspace_root};

fn script() -> Command {
    bound_command(workspace_root().join("deploy/rolling-restart/rolling-restart"))
}
