//! The result of `replwatch locks`.

use std::time::Duration;

use serde::Serialize;

use super::report::{Status, unseen_text};
use crate::audits::locks::{TableLocks, Verdict};
use crate::history::History;
use crate::text;
use crate::view::{Unseen, View};

#[derive(Serialize)]
struct Row {
    cluster: String,
    database: String,
    table: String,
    part: String,
    object_id: String,
    replica: String,
    path: String,
    verdict: Verdict,
    cause: Option<String>,
    reason: String,
    age_seconds: Option<u64>,
    pinned_bytes: Option<u64>,
}

#[derive(Default, Serialize)]
pub struct LockList {
    locks: Vec<Row>,
    scanned: u64,
    unseen: Vec<Unseen>,
}

impl LockList {
    pub fn add(&mut self, view: &View<'_>, history: &History, wanted: impl Fn(&TableLocks) -> bool) {
        for (scan, table) in view.table_locks().filter(|(_, table)| wanted(table)) {
            self.scanned += table.total;
            self.locks.extend(table.listed.iter().map(|lock| Row {
                cluster: view.cluster().to_owned(),
                database: table.database.clone(),
                table: table.table.clone(),
                part: lock.part.clone(),
                object_id: lock.object_id.clone(),
                replica: lock.holder.clone(),
                path: lock.path.clone(),
                verdict: history.verdict(scan, lock, view),
                cause: lock.cause.clone(),
                reason: lock.reason.clone(),
                age_seconds:
                    (lock.created_unix_millis > 0).then(|| view.age_of(lock.created_unix_millis).as_secs()),
                pinned_bytes: lock.pinned_bytes,
            }));
        }
        self.locks.sort_by(|a, b| (a.verdict, &a.path).cmp(&(b.verdict, &b.path)));
        self.unseen.extend(view.unseen());
    }

    pub fn status(&self) -> Status {
        match (self.unseen.is_empty(), self.count(Verdict::Stale)) {
            (false, _) => Status::Unknown,
            (true, 0) => Status::Ok,
            (true, _) => Status::Warning,
        }
    }

    fn count(&self, verdict: Verdict) -> usize {
        self.locks.iter().filter(|lock| lock.verdict == verdict).count()
    }

    pub fn text(&self) -> String {
        let unknown = || "-".to_owned();
        let cells = |lock: &Row| {
            vec![
                lock.verdict.to_string().replace('_', " "),
                if lock.database.is_empty() {
                    lock.table.clone()
                } else {
                    text::table_name(&lock.database, &lock.table)
                },
                lock.part.clone(),
                lock.replica.clone(),
                lock.age_seconds.map_or_else(unknown, |age| text::span(Duration::from_secs(age))),
                lock.pinned_bytes.map_or_else(unknown, text::bytes),
                lock.reason.clone(),
            ]
        };
        let header = ["VERDICT", "TABLE", "PART", "HOLDER", "AGE", "PINS", "REASON"];
        let table = match self.locks.as_slice() {
            [] => String::new(),
            locks => super::text_table(&header, locks.iter().map(cells).collect()) + "\n",
        };
        let [stale, suspect, unexplained] =
            [Verdict::Stale, Verdict::Suspect, Verdict::Unexplained].map(|it| self.count(it));
        let scanned = text::count(self.scanned, "lock");
        format!(
            "{table}{scanned} scanned: {stale} stale, {suspect} suspect, {unexplained} unexplained\n{}",
            unseen_text(&self.unseen)
        )
    }
}
