//! `replwatch verify`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::inspect::{Sampled, emit, sample, watches};
use super::options::Format;
use super::table_pattern::Selection;
use crate::collect::watch::Watch;
use crate::collect::{inner_table, row_hashes};
use crate::config::Config;
use crate::model::collector::CollectorId;
use crate::model::row_check::RowChecks;
use crate::model::view::Table;
use crate::outputs::verification::VerifiedTables;

/// The comparison, and what it builds on.
const NEEDED: [CollectorId; 10] = [
    CollectorId::Discovery,
    CollectorId::Server,
    CollectorId::Replicas,
    CollectorId::Topology,
    CollectorId::Queue,
    CollectorId::Sessions,
    CollectorId::Settings,
    CollectorId::Origins,
    CollectorId::Znodes,
    CollectorId::Verification,
];

pub async fn verify(
    config: Arc<Config>,
    cluster: Option<&str>,
    selection: Option<Selection>,
    rows: bool,
    format: Format,
) -> Result<u8> {
    let first_watches = watches(&config, cluster, true)?;
    let mut verified = compare(&config, &first_watches, selection.as_ref(), rows).await;
    if let Some(Selection::One(name)) = &selection
        && verified.found_no_table()
    {
        for watch in &first_watches {
            if let Some(inner) = inner_table::of_view(watch, name).await {
                let inner = Selection::One(inner);
                verified = compare(&config, &watches(&config, cluster, true)?, Some(&inner), rows).await;
                break;
            }
        }
    }
    ensure!(
        selection.is_none() || !verified.found_no_table(),
        "no watched replicated table matches that name"
    );
    emit(format, &verified, || verified.text())?;
    Ok(verified.status().exit_code())
}

async fn compare(
    config: &Arc<Config>,
    watches: &[Watch],
    selection: Option<&Selection>,
    rows: bool,
) -> VerifiedTables {
    for watch in watches {
        match selection {
            Some(Selection::One(name)) => watch.focus_on(name),
            Some(Selection::Matching(pattern)) => watch.focus_on_matches(pattern),
            None => {}
        }
    }
    let is_wanted = |table: &Table<'_>| selection.is_none_or(|selection| selection.has(table));
    let samples = sample(config, watches, |collector| NEEDED.contains(&collector), None).await;
    let mut verified = VerifiedTables::default();
    for (watch, mut sampled) in watches.iter().zip(samples) {
        if rows {
            sampled.snapshot.row_checks = hash_rows(watch, &sampled, is_wanted).await;
        }
        verified.add(&sampled.report(), is_wanted);
    }
    verified
}

async fn hash_rows(watch: &Watch, sampled: &Sampled, is_wanted: impl Fn(&Table<'_>) -> bool) -> RowChecks {
    let (view, mut checks) = (watch.view(&sampled.snapshot), RowChecks::new());
    watch.progress.reset();
    watch.progress.enable_steady_tick(Duration::from_millis(150));
    for table in view.tables.iter().filter(|table| is_wanted(table)) {
        let check = row_hashes::check(watch, table).await;
        checks.entry(table.ensemble.to_owned()).or_default().insert(table.path.to_owned(), check);
    }
    watch.progress.finish_and_clear();
    checks
}
