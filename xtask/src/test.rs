//! `cargo xtask test`. Servers are fetched first, so that no test spends its patience on a download.

use std::io::{BufRead, BufReader};
use std::process::{ExitCode, Stdio};

use xtask::{Version, cargo, tools, workspace_root};

#[derive(clap::Args)]
pub struct Options {
    /// Run the slow tier (HDFS, browser, installation, deployment) in place of the usual one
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
    }
    let Err(output) = cargo_test(tier, &options.names) else { return ExitCode::SUCCESS };
    // Real servers that share two cores can stall. A failed assertion is never tried again.
    let Some(stalled) = only_timed_out(&output) else { return ExitCode::FAILURE };
    println!("Timed out, and run once more, alone: {}", stalled.join(", "));
    let alone = ["--test", "lab", "--", "--include-ignored", "--exact", "--test-threads=1"];
    if cargo_test(&alone, &stalled).is_err() {
        return ExitCode::FAILURE;
    }
    println!("FLAKY, passed only at the second try: {}", stalled.join(", "));
    ExitCode::SUCCESS
}

/// Shows the output as it comes, and returns it if a test failed.
fn cargo_test(arguments: &[&str], names: &[String]) -> Result<(), String> {
    let mut command = cargo();
    command.args(["test", "--workspace", "--no-fail-fast"]).args(arguments).args(names);
    let mut child = command.stdout(Stdio::piped()).spawn().expect("cannot run cargo");
    let mut output = String::new();
    for line in BufReader::new(child.stdout.take().expect("it is piped")).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line) + "\n";
        print!("{line}");
        output += &line;
    }
    if child.wait().expect("cannot wait for cargo").success() { Ok(()) } else { Err(output) }
}

/// The failed tests, if every test ran and the first panic of each failed one is the lab's timeout.
fn only_timed_out(output: &str) -> Option<Vec<String>> {
    let mut names = Vec::new();
    let mut lines = output.lines();
    while let Some(line) = lines.next() {
        if let Some(name) = line.strip_prefix("---- ").and_then(|rest| rest.strip_suffix(" stdout ----")) {
            lines.find(|line| line.contains(" panicked at "))?;
            lines.next().filter(|message| message.starts_with("timed out waiting for"))?;
            names.push(name.to_owned());
        }
    }
    let count = |start| output.lines().filter(|line| line.starts_with(start)).count();
    let all_finished = count("running ") == count("test result: ");
    (all_finished && count("test result: FAILED") == 1 && !names.is_empty()).then_some(names)
}

#[test]
fn only_timeouts_get_a_second_try() {
    let failure = |name, message| format!("---- {name} stdout ----\nthread panicked at x.rs:\n{message}\n");
    let run = |failures: &str| format!("running 2 tests\n{failures}test result: FAILED.\n");
    let stalled = failure("a", "timed out waiting for a server");
    assert_eq!(only_timed_out(&run(&stalled)), Some(vec!["a".to_owned()]));
    assert_eq!(only_timed_out(&run(&(stalled.clone() + &failure("b", "false findings")))), None);
    assert_eq!(only_timed_out(&(run(&stalled) + "running 1 test\n")), None);
    assert_eq!(only_timed_out("error: could not compile"), None);
}
