//! `cargo install` from outside the checkout, where a file that the package leaves out would be missed.

use std::path::{Path, PathBuf};
use std::process::Command;

use xtask::{
    Cluster, MONITOR_PASSWORD, MONITOR_USER, Outcome, Version, bound_command, temp_dir, wait_for_ok,
    workspace_root,
};

use crate::commands::succeed;

const PACKAGE: &str = concat!("replwatch-", env!("CARGO_PKG_VERSION"));

#[test]
#[ignore = "slow tier"]
fn the_packaged_crate_and_the_git_url_install_a_binary_that_checks_a_cluster() {
    let outside = temp_dir();
    // Both installs share it, so that the dependencies are compiled once.
    let target = workspace_root().join("target/install");
    let cargo = |dir: &Path, arguments: &[&str]| {
        let mut command = xtask::cargo();
        command.current_dir(dir).args(arguments).arg("--target-dir").arg(&target);
        command.env("CARGO_PROFILE_DEV_DEBUG", "false").env("CARGO_INCREMENTAL", "0");
        command
    };
    let install = |root: &str, source: &[&str]| {
        build(cargo(outside.path(), &["install", "--debug", "--locked", "--root", root]).args(source));
        outside.path().join(root).join("bin/replwatch")
    };

    build(&mut cargo(
        workspace_root(),
        &["package", "--no-verify", "--allow-dirty", "--package", "replwatch"],
    ));
    let archive = target.join(format!("package/{PACKAGE}.crate"));
    // An archive's files all have one old date, which would make cargo keep an earlier build.
    succeed(bound_command("tar").current_dir(outside.path()).args(["--touch", "-xzf"]).arg(archive));
    let from_crate = install("from-crate", &["--path", PACKAGE]);
    let url = url::Url::from_file_path(snapshot_repository(outside.path())).unwrap();
    let from_git = install("from-git", &["--git", url.as_str(), "replwatch"]);

    let cluster = Cluster::start(&[Version::V25_8]);
    cluster.create_table("t", "replicated_can_become_leader = 0");
    for binary in [from_crate, from_git] {
        let mut check = bound_command(&binary);
        check.current_dir(outside.path()).args(["check", "--clickhouse", &cluster.servers[0].url()]);
        check.env("CLICKHOUSE_USER", MONITOR_USER).env("CLICKHOUSE_PASSWORD", MONITOR_PASSWORD);
        wait_for_ok(&format!("{} to find the fault", binary.display()), || {
            let outcome = Outcome::of(&mut check);
            if outcome.code == 1 && outcome.stdout.contains("ClickHouseNoLeader") {
                Ok(())
            } else {
                Err(outcome)
            }
        });
    }
}

/// Commits the working tree to a repository in `dir`, since the checkout may be shallow, dirty or no
/// repository at all.
fn snapshot_repository(dir: &Path) -> PathBuf {
    let repository = dir.join("replwatch.git");
    succeed(bound_command("git").args(["init", "--bare"]).arg(&repository));
    for arguments in [&["add", "--all"][..], &["commit", "--message=Snapshot"]] {
        let mut git = bound_command("git");
        git.current_dir(workspace_root()).env("GIT_DIR", &repository).env("GIT_WORK_TREE", workspace_root());
        git.env_remove("GIT_INDEX_FILE").env("GIT_CONFIG_GLOBAL", "/dev/null");
        succeed(git.args(["-c", "user.name=lab", "-c", "user.email=lab@localhost"]).args(arguments));
    }
    repository
}

/// Unlike `succeed`, with no limit on the time.
fn build(cargo: &mut Command) {
    let output = cargo.output().unwrap();
    assert!(output.status.success(), "{cargo:?}: {}", String::from_utf8_lossy(&output.stderr));
}
