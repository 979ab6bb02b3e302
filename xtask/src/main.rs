//! `cargo xtask`: the commands that need real servers.

mod bench;
mod demo;
mod simulate;
mod soak;
mod test;

use std::process::ExitCode;

use clap::Parser;

/// Runs replwatch against real servers on loopback.
///
/// They are fetched on first use into LAB_CACHE (default ~/.cache/replwatch-lab), which needs python3 with
/// pip, apt-get and dpkg, but no root. LAB_CLICKHOUSE=path runs the `clickhouse` on PATH in place of 25.8.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Show a stale lock, then a replica that is nearly lost, lost, paged about and recovered
    Demo(demo::Options),
    /// Fetch the servers and run the tests
    Test(test::Options),
    /// Play a hundred days in virtual time, or the one that SIMULATOR_SEED names. Needs no server
    Simulate,
    /// Measure a release build, or REPLWATCH_BINARY, against its targets
    Bench(bench::Options),
    /// Check that a release build, or REPLWATCH_BINARY, neither grows nor pages under churn and restarts
    Soak(soak::Options),
}

fn main() -> ExitCode {
    match Task::parse() {
        Task::Demo(options) => demo::run(&options),
        Task::Test(options) => test::run(&options),
        Task::Simulate => simulate::run(),
        Task::Bench(options) => bench::run(&options),
        Task::Soak(options) => soak::run(&options),
    }
}
