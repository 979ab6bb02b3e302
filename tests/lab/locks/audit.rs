//! What replwatch says about locks, in shapes that can be compared whole.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::{Value, json};
use xtask::{Cluster, Operator, Reading, Report, wait_for_ok};

pub const STALE: &str = "ClickHouseZeroCopyStaleLocks";
pub const MISSING: &str = "ClickHouseZeroCopyMissingLocks";
pub const DISABLED: &str = "ClickHouseZeroCopyDisabledWhileShared";
pub const MERGE_LOCK_STUCK: &str = "ClickHouseZeroCopyMergeLockStuck";

/// An operator for each way of reading znodes, with a short grace.
pub fn operators(cluster: &Cluster) -> [Operator; 2] {
    Reading::BOTH.map(|reading| {
        let mut operator = Operator::new(crate::binary(), cluster, reading);
        operator.short_grace();
        operator
    })
}

pub fn claim_exclusive_root(operator: &mut Operator) {
    operator.cluster_config()["zero_copy"]["exclusive_root"] = json!(true);
}

pub fn forget_last_server(operator: &mut Operator) {
    operator.cluster_config()["clickhouse"]["urls"].as_array_mut().expect("a list of URLs").pop();
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub alert: String,
    pub table: String,
    pub replica: String,
    /// Only of stale locks: the other alerts have no fixed causes.
    pub cause: String,
}

impl Finding {
    pub fn new(alert: &str, table: &str, replica: &str) -> Self {
        Self { alert: alert.into(), table: table.into(), replica: replica.into(), cause: String::new() }
    }

    pub fn stale(table: &str, replica: &str, cause: &str) -> Self {
        Self { cause: cause.into(), ..Self::new(STALE, table, replica) }
    }
}

/// The findings of the lock audit, and no others.
pub fn lock_findings(report: &Report) -> BTreeSet<Finding> {
    let read = |finding: &Value| {
        let (table, replica) = (text(&finding["labels"]["table"]), text(&finding["labels"]["replica"]));
        match text(&finding["alert"]) {
            STALE => Some(Finding::stale(table, replica, text(&finding["cause"]))),
            alert @ (MISSING | DISABLED | MERGE_LOCK_STUCK) => Some(Finding::new(alert, table, replica)),
            _ => None,
        }
    };
    report.findings().iter().filter_map(read).collect()
}

/// Asks for reports until one has all these findings. No report may have any other of the lock audit.
#[track_caller]
pub fn expect_only(expected: &[Finding], mut ask: impl FnMut() -> Report) -> Report {
    let expected: BTreeSet<_> = expected.iter().cloned().collect();
    wait_for_ok(&format!("the findings {expected:#?}"), || {
        let report = ask();
        let found = lock_findings(&report);
        let false_findings: Vec<_> = found.difference(&expected).collect();
        assert!(false_findings.is_empty(), "false findings {false_findings:#?} in {report}");
        if found == expected { Ok(report) } else { Err(report) }
    })
}

/// The output of `replwatch locks`.
pub struct Listing {
    pub code: i32,
    json: Value,
}

impl Listing {
    #[track_caller]
    pub fn of(operator: &Operator) -> Self {
        let outcome = operator.run(&["locks", "--format", "json"]);
        Self { code: outcome.code, json: outcome.json() }
    }

    /// Repeats `locks` until exactly these paths are stale. No other lock may ever be.
    #[track_caller]
    pub fn expect_stale(operator: &Operator, expected: &[String]) -> Self {
        let expected: BTreeSet<_> = expected.iter().cloned().collect();
        wait_for_ok(&format!("these locks to be stale: {expected:#?}"), || {
            let listing = Self::of(operator);
            let stale = listing.paths("stale");
            assert!(stale.is_subset(&expected), "only {expected:#?} are stale, but {listing}");
            if stale == expected { Ok(listing) } else { Err(listing) }
        })
    }

    pub fn paths(&self, verdict: &str) -> BTreeSet<String> {
        let matching = self.locks().iter().filter(|lock| lock["verdict"] == verdict);
        matching.map(|lock| text(&lock["path"]).to_owned()).collect()
    }

    /// How many locks were read, those of active parts included.
    pub fn scanned(&self) -> usize {
        serde_json::from_value(self.json["scanned"].clone()).expect("a number of scanned locks")
    }

    /// Null for a lock that is not listed.
    pub fn lock(&self, path: &str) -> &Value {
        self.locks().iter().find(|lock| lock["path"] == path).unwrap_or(&Value::Null)
    }

    #[track_caller]
    pub fn assert_verdict(&self, path: &str, verdict: &str) {
        assert_eq!(self.lock(path)["verdict"], verdict, "the verdict on {path}: {self}");
        assert!(!text(&self.lock(path)["reason"]).is_empty(), "no reason is given for {path}: {self}");
    }

    fn locks(&self) -> &[Value] {
        self.json["locks"].as_array().expect("a list of locks")
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "exit code {}, {:#}", self.code, self.json)
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
