//! The shipped script on two shards of two replicas, under inserts and queries.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use xtask::{Cluster, Operator, Reading, Version};

use super::script;
use super::traffic::{EndOnDrop, Traffic};
use crate::binary;
use crate::paging::{Pager, firing_lines, wait_all_clear};

/// Replication is asynchronous, so the moment at which readers change replica is the hard one.
///
/// - `held` holds its inserts from the drain until the gate's yes. Every query must have every acknowledged row.
/// - `flowing` never pauses. Between those two moments, its queries must have what the gate before the drain vouched
///   for, and otherwise every acknowledged row too.
#[test]
#[ignore = "slow tier"]
fn no_query_is_short_and_nobody_is_paged() {
    let cluster = Cluster::builder(&[Version::V25_8; 4])
        .shards(&[1, 1, 2, 2])
        .session_timeout(Duration::from_secs(60))
        .start();
    let (held, flowing) = (Traffic::new(&cluster, "held"), Traffic::new(&cluster, "flowing"));
    let both = [&held, &flowing];
    let (pager, mut operator) = (Pager::start(), Operator::new(binary(), &cluster, Reading::Direct));
    operator.send_alerts_to(pager.url());
    operator.config["interval"] = "2s".into();
    let daemon = operator.start_daemon();
    pager.wait_active("ReplwatchHeartbeat");

    let mut script = script();
    script
        .current_dir(operator.dir())
        .arg("--replwatch")
        .arg(binary())
        .arg("--config")
        .arg(&daemon.config_file);
    script.args(["--deadline", "150s", "r1", "r2", "r3", "r4"]);
    let mut restarted = Vec::new();
    thread::scope(|scope| {
        let _end = EndOnDrop(both);
        for traffic in both {
            scope.spawn(|| traffic.keep_inserting());
            scope.spawn(|| traffic.keep_querying());
        }
        flowing.wait_for_more(5);
        let (mut before_gate, mut before_start) = (flowing.acknowledged(), [0, 0]);
        play_hooks(script, |hook, server| match hook {
            "drain" => {
                held.routing.write().unwrap().holds_inserts = true;
                flowing.routing.write().unwrap().vouched_for = Some(before_gate);
                flowing.route_around(server);
            }
            "stop" => {
                flowing.routing.write().unwrap().vouched_for = None;
                held.route_around(server);
                held.routing.write().unwrap().holds_inserts = false;
                cluster.servers[server].stop();
            }
            "start" => {
                both.iter().for_each(|traffic| traffic.wait_for_more(5));
                before_start = both.map(Traffic::acknowledged);
                let stopped = &cluster.servers[server];
                scope.spawn(move || stopped.restart());
            }
            _ => {
                for (traffic, batches) in both.iter().zip(before_start) {
                    assert_eq!(
                        traffic.held_by(server, batches),
                        batches,
                        "server {server} is put back too soon"
                    );
                }
                before_gate = flowing.acknowledged();
                restarted.push(server);
            }
        });
        both.iter().for_each(|traffic| traffic.wait_for_more(2));
    });

    assert_eq!(restarted, [0, 1, 2, 3]);
    assert!(both.iter().all(|traffic| traffic.problems.lock().unwrap().is_empty()));
    wait_all_clear(&daemon);
    assert_eq!(firing_lines(&daemon, ""), [""; 0]);
    pager.assert_pages(&[]);
}

/// Runs the script to a good end. Each of its commands prints a line, and waits until `hook` has done the work.
fn play_hooks(mut script: Command, mut hook: impl FnMut(&str, usize)) {
    for name in ["drain", "stop", "start", "undrain"] {
        script.arg(format!(r#"--{name}=echo "HOOK {name} ${{SERVER#r}}"; read -r"#));
    }
    let mut script = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut replies = script.stdin.take().unwrap();
    for line in BufReader::new(script.stdout.take().unwrap()).lines().map(Result::unwrap) {
        println!("{line}");
        if let ["HOOK", name, number] = line.split(' ').collect::<Vec<_>>()[..] {
            hook(name, number.parse::<usize>().unwrap() - 1);
            writeln!(replies).unwrap();
        }
    }
    assert!(script.wait().unwrap().success(), "the script failed");
}
