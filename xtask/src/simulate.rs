//! `cargo xtask simulate`. Only replwatch itself is optimized, so its dependencies are not built again.

use std::process::ExitCode;

use xtask::cargo;

pub fn run() -> ExitCode {
    let mut command = cargo();
    command.args(["test", "--lib", "--config", "profile.dev.package.replwatch.opt-level=2"]);
    command.args(["--config", "profile.dev.package.replwatch.debug-assertions=false"]);
    command.args(["--config", "profile.dev.package.replwatch.debug=false"]);
    command.args(["--", "--ignored", "--nocapture", "simulator::a_hundred_days"]);
    if command.status().expect("cannot run cargo").success() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
