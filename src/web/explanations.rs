//! The extra reads behind a table's page. However many people watch, one explanation is read at a time, with a
//! pause after each.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::clock::Moment;
use crate::explain;
use crate::failure::within;
use crate::history::History;
use crate::mutex::lock;
use crate::outputs::page::{Fresh, TableName};
use crate::watch::Watch;

const PAUSE: Duration = Duration::from_secs(3);
const DEADLINE: Duration = Duration::from_secs(8);
/// A failure is kept too, so that a hung ensemble does not hold up every refresh.
const KEPT_FOR: Duration = Duration::from_secs(15);

/// The error says why the page must do with the snapshot.
type Outcome = Result<Arc<Fresh>, String>;

#[derive(Default)]
pub struct Explanations {
    /// When the latest reading ended. It is locked for as long as one runs.
    turn: Arc<tokio::sync::Mutex<Option<Moment>>>,
    /// `PAUSE` and `KEPT_FOR` keep this to a handful.
    recent: Arc<Mutex<HashMap<TableName, (Moment, Outcome)>>>,
}

impl Explanations {
    pub async fn get(&self, watch: Arc<Watch>, history: Arc<History>, name: &TableName) -> Outcome {
        if let Some(outcome) = self.kept(name) {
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
            let read =
                within(DEADLINE, explain::explain(&watch, &history, &name.database, &name.table, None)).await;
            let outcome: Outcome = match read {
                Ok(explanation) => Ok(Arc::new(Fresh { explanation, read_at })),
                Err(failure) => Err(format!("the extra reads failed: {failure}")),
            };
            lock(&recent).insert(name, (Moment::now(), outcome.clone()));
            *turn = Some(Moment::now());
            outcome
        });
        reading.await.unwrap_or_else(|_| Err("the extra reads failed; see the daemon's log".to_owned()))
    }

    fn kept(&self, name: &TableName) -> Option<Outcome> {
        let mut recent = lock(&self.recent);
        recent.retain(|_, (at, _)| Moment::now().since(*at) < KEPT_FOR);
        recent.get(name).map(|(_, outcome)| outcome.clone())
    }
}
