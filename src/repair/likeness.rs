//! Whether two plans, made at different times, would make the same changes.

use std::ops::RangeInclusive;

use super::job::{Accepted, Job};
use crate::base::clock::Now;
use crate::plans::step::Action;
use crate::plans::znode_change::{ZnodeChange, ZnodeOp};

/// Clocks may be set a little.
const SLACK_MILLIS: i64 = 600_000;

/// The job's changes without their stamps, which are the times from `since` until now. Checks are left out: they
/// quote the parts of the moment, which every insert changes.
pub fn changes(job: &Job, accepted: &Accepted, since: i64) -> Vec<String> {
    let stamps = &(since.saturating_sub(SLACK_MILLIS)..=Now::read().unix_millis + SLACK_MILLIS);
    let items = job.items(accepted);
    let changes = items.iter().filter_map(|item| match &item.step.action {
        Action::Sql { node, sql, .. } => Some(format!("{node} {}", without_stamps(sql, stamps))),
        Action::Znode { znode } => Some(of_znode(znode)),
        _ => None,
    });
    std::iter::once(job.task.key.clone()).chain(changes).collect()
}

fn of_znode(ZnodeChange { op, path, ensemble, .. }: &ZnodeChange) -> String {
    let ZnodeOp::Create { value, sequential: true } = op else { return format!("{ensemble} {path} {op:?}") };
    // A log entry says when it was written.
    let lines: Vec<_> = value.lines().filter(|line| !line.starts_with("create_time:")).collect();
    format!("{ensemble} {} {lines:?}", path.trim_end_matches(|c: char| c.is_ascii_digit()))
}

fn without_stamps(text: &str, stamps: &RangeInclusive<i64>) -> String {
    let characters: Vec<char> = text.chars().collect();
    let runs = characters.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).map(String::from_iter);
    runs.filter(|run| !run.parse().is_ok_and(|number: i64| stamps.contains(&number))).collect()
}

#[test]
fn only_stamps_are_left_out() {
    let text = "FREEZE PARTITION 202601 WITH NAME 'replwatch_1500'";
    assert_eq!(without_stamps(text, &(1000..=2000)), "FREEZE PARTITION 202601 WITH NAME 'replwatch_'");
}
