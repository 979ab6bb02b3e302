//! `cargo xtask test`. Servers are fetched first, so that no test spends its patience on a download.

use std::process::ExitCode;

use xtask::{Version, cargo, tools, workspace_root};

#[derive(clap::Args)]
pub struct Options {
    /// Run the slow tier (HDFS, ClickHouse 26, browser, installation, deployment) in place of the usual one
    #[arg(long)]
    slow: bool,
    /// Run only the tests whose names contain one of these
    #[arg(value_name = "NAME")]
    names: Vec<String>,
}

pub fn run(options: &Options) -> ExitCode {
    tools::fetch_servers(&[Version::V25_8, Version::V24_8, Version::V18_16]);
    let tier: &[&str] = if options.slow { &["--test", "lab", "--", "--ignored"] } else { &["--"] };
    if options.slow {
        tools::hadoop_jvm(workspace_root());
        tools::clickhouse_26_engine();
    }
    let mut command = cargo();
    command.args(["test", "--workspace", "--no-fail-fast"]).args(tier).args(&options.names);
    if command.status().expect("cannot run cargo").success() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
