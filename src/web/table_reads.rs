//! The extra reads behind a table's page. However many people watch, one table is read at a time, with a
//! pause after each.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::base::clock::Moment;
use crate::base::failure::within;
use crate::base::mutex::lock;
use crate::collect::{catalog, evidence};
use crate::outputs::page::{Fresh, TableName};
use crate::outputs::state::DaemonState;

const PAUSE: Duration = Duration::from_secs(3);
const DEADLINE: Duration = Duration::from_secs(8);
/// A failure is kept too, so that a hung ensemble does not hold up every refresh.
const KEPT_FOR: Duration = Duration::from_secs(15);

/// The error says why the page must do with the snapshot.
type Outcome = Result<Arc<Fresh>, String>;

#[derive(Default)]
pub struct TableReads {
    /// When the latest reading ended. It is locked for as long as one runs.
    turn: Arc<tokio::sync::Mutex<Option<Moment>>>,
    /// `PAUSE` and `KEPT_FOR` keep this to a handful.
    recent: Arc<Mutex<HashMap<TableName, Kept>>>,
}

struct Kept {
    at: Moment,
    /// Of the table as it was then.
    fingerprint: u64,
    outcome: Outcome,
}

impl TableReads {
    pub async fn get(&self, state: Arc<DaemonState>, name: &TableName, fingerprint: u64) -> Outcome {
        if let Some(outcome) = self.kept(name, fingerprint) {
            return outcome;
        }
        let rested = |ended: Moment| Moment::now().since(ended) >= PAUSE;
        let Some(mut turn) = self.turn.clone().try_lock_owned().ok().filter(|ended| ended.is_none_or(rested))
        else {
            return Err("extra reads are limited to one table every few seconds".to_owned());
        };
        let (name, recent) = (name.clone(), self.recent.clone());
        // A task of its own, so that a visitor who leaves cannot skip the pause.
        let reading = tokio::spawn(async move {
            let read_at = Moment::now();
            *turn = Some(read_at);
            let outcome = read(state, &name, read_at).await;
            lock(&recent).insert(name, Kept { at: Moment::now(), fingerprint, outcome: outcome.clone() });
            *turn = Some(Moment::now());
            outcome
        });
        reading.await.unwrap_or_else(|_| Err("the extra reads failed; see the daemon's log".to_owned()))
    }

    /// What was read before a replica changed its state would contradict the tiles.
    fn kept(&self, name: &TableName, fingerprint: u64) -> Option<Outcome> {
        let mut recent = lock(&self.recent);
        recent.retain(|_, kept| Moment::now().since(kept.at) < KEPT_FOR);
        let kept =
            recent.get(name).filter(|kept| kept.outcome.is_err() || kept.fingerprint == fingerprint)?;
        Some(kept.outcome.clone())
    }
}

/// What `explain DB.TABLE` reads.
async fn read(state: Arc<DaemonState>, name: &TableName, read_at: Moment) -> Outcome {
    let cluster = name.cluster_in(&state).ok_or("the cluster is no longer watched")?;
    let (watch, monitor) = (cluster.watch.clone(), cluster.monitor.clone());
    let (snapshot, stepped) = (cluster.snapshot.clone(), cluster.stepped);
    drop(state);
    // Only this table, and what concerns it, stays in memory while it is read.
    let mut report = monitor.report(&snapshot, stepped);
    let (view, shards) = (&report.view, name.shards_in(&report.view));
    let own_names: Vec<&str> = shards.iter().map(|shard| shard.name).collect();
    let is_asked = |database: &str, table: &str| database == name.database && own_names.contains(&table);
    let conditions = &mut report.diagnosis.conditions;
    conditions.retain(|condition| shards.iter().any(|shard| condition.subject.concerns(view, shard)));
    conditions.shrink_to_fit();
    let reads = async {
        // A rebuild takes in the tables behind this one's views.
        let catalogs = catalog::gather_for(&watch, &report, &is_asked).await;
        report.view.tables.retain(|table| is_asked(table.database, table.name));
        report.view.tables.shrink_to_fit();
        let shards = Vec::from_iter(&report.view.tables);
        Ok(Fresh { catalogs, evidence: evidence::gather(&watch, &shards).await, read_at })
    };
    within(DEADLINE, reads)
        .await
        .map(Arc::new)
        .map_err(|failure| format!("the extra reads failed: {failure}"))
}
