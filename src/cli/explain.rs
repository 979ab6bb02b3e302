//! `replwatch explain`, and the survey that `repair` starts from too.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use super::bundle;
use super::inspect::{Sampled, cluster_names, sample, watches};
use super::options::{PlanFormat, Source};
use super::table_pattern::Selection;
use crate::base::failure::{Cause, Failure};
use crate::base::text::{printable, shell_word, table_name};
use crate::bundle::{Bundle, Capture, Origin, SourceFlag, withhold_altered_plans};
use crate::cluster_report::ClusterReport;
use crate::collect::watch::Watch;
use crate::collect::{catalog, evidence};
use crate::config::{Config, TablePattern};
use crate::model::catalog::Catalogs;
use crate::model::definitions::Name;
use crate::model::evidence::Evidence;
use crate::model::server::Address;
use crate::model::view::Table;
use crate::outputs::explanation::{script, text};
use crate::plans::explanation::Explanation;
use crate::plans::reach::{Reach, belongs_on, unlisted};
use crate::plans::{incident, lookup};

/// What a plan is asked for. With nothing set, that is the whole cluster.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub selection: Option<Selection>,
    /// Its `host:port`, or its replica's name.
    pub server: Option<String>,
    pub shard: Option<u32>,
    /// Servers that are not read, by name.
    pub without: Vec<String>,
    /// See `Watch::suspects`.
    pub suspects: Vec<String>,
}

pub struct Survey {
    pub explanation: Explanation,
    /// Every watched server. A step's `node` is the `shown` of one.
    pub addresses: Vec<Address>,
    /// Why the scope as a whole cannot be called healthy, beyond its entries.
    pub unknown: Vec<String>,
}

/// Everything was seen, and nothing has that name, as is so once a server is retired.
#[derive(Debug)]
pub struct NoSuchServer(Failure);

impl fmt::Display for NoSuchServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for NoSuchServer {}

/// What a plan is made from.
#[derive(Clone, Copy)]
enum Basis<'a> {
    /// With the name of the cluster, if one was given.
    Live(&'a Arc<Config>, Option<&'a str>),
    Saved(&'a Bundle),
}

/// Where a plan gets what the snapshot lacks.
enum Details<'a> {
    Live(Box<Watch>),
    Saved(&'a Capture),
}

impl Details<'_> {
    /// `is_named` if the shards are those of the one table in focus.
    async fn gather(
        &self,
        report: &ClusterReport<'_>,
        shards: &[&Table<'_>],
        is_named: bool,
    ) -> (Catalogs, Vec<Evidence>) {
        match self {
            Self::Live(watch) => {
                (catalog::gather(watch, report).await, evidence::gather(watch, shards).await)
            }
            Self::Saved(capture) => (capture.catalogs.clone(), capture.evidence_of(shards, is_named)),
        }
    }

    fn is_suspect(&self, table: &Table<'_>) -> bool {
        matches!(self, Self::Live(watch) if watch.is_suspect(table))
    }
}

#[derive(Serialize)]
struct Answer<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    bundle: Option<&'a Origin>,
    #[serde(flatten)]
    explanation: &'a Explanation,
}

/// Reads the bundle at `from`, or else the cluster.
pub async fn explain(
    source: &Source,
    from: Option<&Path>,
    cluster: Option<&str>,
    scope: &Scope,
    format: PlanFormat,
) -> Result<()> {
    let (explanation, source_flags, origin) = if let Some(path) = from {
        let saved = bundle::open(path, source, cluster)?;
        (of_bundle(&saved, scope).await?, saved.source_flags, Some(saved.origin))
    } else {
        let config = Arc::new(source.load()?);
        let explanation = survey(&config, cluster, scope).await?.explanation;
        (explanation, bundle::source_flags(&config, source.config.as_deref()), None)
    };
    let heading =
        |prefix: &str| origin.iter().map(|origin| format!("{prefix}{origin}\n\n")).collect::<String>();
    super::print(&match format {
        PlanFormat::Text => heading("") + &text(&explanation, &repair_command(&source_flags, cluster, scope)),
        PlanFormat::Json => {
            serde_json::to_string_pretty(&Answer { bundle: origin.as_ref(), explanation: &explanation })?
                + "\n"
        }
        PlanFormat::Sql => heading("--   ") + &script(&explanation),
    })
}

pub(super) async fn of_bundle(saved: &Bundle, scope: &Scope) -> Result<Explanation> {
    let (mut explanation, _) = of_scope(Basis::Saved(saved), scope).await?;
    withhold_altered_plans(&mut explanation);
    Ok(explanation)
}

/// The command that carries out the plan for this scope, ready to paste.
fn repair_command(source_flags: &[(SourceFlag, String)], cluster: Option<&str>, scope: &Scope) -> String {
    let mut words = vec!["replwatch".to_owned(), "repair".to_owned()];
    words.extend(scope.selection.as_ref().map(|selection| match selection {
        Selection::One((database, table)) => shell_word(&table_name(database, table)),
        Selection::Matching(pattern) => shell_word(&pattern.to_string()),
    }));
    let mut flag = |name: &str, value: Option<&str>| {
        words.extend(value.map(|value| format!("--{name} {}", shell_word(value))));
    };
    flag("server", scope.server.as_deref());
    flag("shard", scope.shard.map(|number| number.to_string()).as_deref());
    flag("cluster", cluster);
    for (name, value) in source_flags {
        flag(name.into(), Some(value));
    }
    words.join(" ")
}

/// Reads the cluster anew. A scope that names nothing is an error.
pub async fn survey(config: &Arc<Config>, cluster: Option<&str>, scope: &Scope) -> Result<Survey> {
    let (explanation, sampled) = of_scope(Basis::Live(config, cluster), scope).await?;
    let findings = explanation.findings.iter().map(|finding| finding.summary.clone());
    let unknown = findings.chain(explanation.diagnosis.iter().cloned()).collect();
    Ok(Survey { explanation, addresses: sampled.snapshot.addresses().to_vec(), unknown })
}

/// The servers that are down and have no replica left, as after a retirement.
pub async fn retired_servers(
    config: &Arc<Config>,
    cluster: Option<&str>,
    scope: &Scope,
) -> Result<Vec<String>> {
    let everything = |watch: &Watch| watch.focus_on_matches(&TablePattern::new("*"));
    let (_, mut sampled) = look(Basis::Live(config, cluster), scope, everything).await?;
    Ok(crate::plans::server::retired(&sampled.report(), scope.server.is_some()))
}

async fn of_scope(basis: Basis<'_>, scope: &Scope) -> Result<(Explanation, Sampled)> {
    match &scope.selection {
        Some(Selection::One(name)) => of_table(basis, name, scope).await,
        Some(Selection::Matching(pattern)) => of_all(basis, Some(pattern), scope).await,
        None => of_all(basis, None, scope).await,
    }
}

async fn of_table(basis: Basis<'_>, name: &Name, scope: &Scope) -> Result<(Explanation, Sampled)> {
    let (mut names, mut is_first_look) = (vec![name.clone()], true);
    loop {
        let (details, mut sampled) = look(basis, scope, |watch| match names.as_slice() {
            [name] => watch.focus_on(name),
            _ => watch.focus_on_matches(&TablePattern::new("*")),
        })
        .await?;
        let report = sampled.report();
        // Alerts name views and Distributed tables too. The table behind one was out of focus, so read again.
        let behind = lookup::tables_behind(&report.view, name);
        if std::mem::take(&mut is_first_look) && !behind.is_empty() {
            names = behind;
            continue;
        }
        if let Some(explanation) = incident::of_absent_table(&report, (&name.0, &name.1))
            .filter(|_| lookup::find_shards(&report.view, &names, None).is_err())
        {
            drop(report);
            return Ok((explanation, sampled));
        }
        let server = find_server(&report, scope)?;
        let mut shards = lookup::find_shards(&report.view, &names, scope.shard)?;
        if let Some(server) = &server {
            shards.retain(|shard| belongs_on(&report, shard, server));
            ensure!(!shards.is_empty(), "{} has no replica of that table", printable(server));
        }
        let (catalogs, evidence) = details.gather(&report, &shards, names.len() == 1).await;
        ensure!(
            evidence.len() == shards.len(),
            "the bundle was made with --quick, and lacks the parts of this table's healthy shards; \
             ask with a pattern, or with none"
        );
        let mut explanation = incident::of_table(&report, &shards, &catalogs, &evidence);
        if scope.shard.is_none() {
            explanation.diagnosis.extend(unlisted(&report.view, server.as_deref()));
            explanation.healthy &= explanation.diagnosis.is_empty();
        }
        drop(report);
        return Ok((explanation, sampled));
    }
}

async fn of_all(
    basis: Basis<'_>,
    pattern: Option<&TablePattern>,
    scope: &Scope,
) -> Result<(Explanation, Sampled)> {
    ensure!(scope.shard.is_none(), "--shard goes with one DB.TABLE; narrow a wider plan with --server");
    let focus = pattern.cloned().unwrap_or_else(|| TablePattern::new("*"));
    let (details, mut sampled) = look(basis, scope, |watch| watch.focus_on_matches(&focus)).await?;
    let report = sampled.report();
    let server = find_server(&report, scope)?;
    let reach = Reach::new(&report, pattern, server.as_deref());
    let troubled = incident::troubled(&reach, |table| details.is_suspect(table));
    let (catalogs, evidence) = details.gather(&report, &troubled, false).await;
    let explanation = incident::of_all(&reach, &catalogs, &evidence);
    // A mistyped pattern must not pass for a healthy one.
    if let Some(pattern) = pattern.filter(|_| explanation.healthy && explanation.healthy_tables == 0) {
        let databases = report.view.snapshot.databases.only().and_then(|reading| reading.remembered());
        let mut names = databases.into_iter().flatten().map(|replica| replica.database.as_str());
        ensure!(
            names.any(|database| pattern.matches(database, "")),
            "no watched replicated table matches {}",
            printable(&pattern.to_string())
        );
    }
    drop(reach);
    drop(report);
    Ok((explanation, sampled))
}

async fn look<'a>(
    basis: Basis<'a>,
    scope: &Scope,
    focus: impl FnOnce(&Watch),
) -> Result<(Details<'a>, Sampled)> {
    let (config, cluster) = match basis {
        Basis::Live(config, cluster) => (config, cluster),
        Basis::Saved(saved) => {
            let [capture] = saved.clusters.as_slice() else {
                bail!("name one of the clusters with --cluster: {}", bundle::cluster_names(saved))
            };
            return Ok((Details::Saved(capture), bundle::replay(saved, capture)));
        }
    };
    let Ok(mut watches) = <[Watch; 1]>::try_from(watches(config, cluster, false)?) else {
        bail!("name one of the clusters with --cluster: {}", printable(&cluster_names(config)))
    };
    watches[0].leave_out(&scope.without);
    watches[0].suspects.clone_from(&scope.suspects);
    focus(&watches[0]);
    let sampled = sample(config, &watches, |_| true, None).await.pop().context("nothing was read")?;
    let [watch] = watches;
    Ok((Details::Live(Box::new(watch)), sampled))
}

fn find_server(report: &ClusterReport<'_>, scope: &Scope) -> Result<Option<String>> {
    let Some(name) = &scope.server else { return Ok(None) };
    match lookup::find_server(&report.view, name) {
        Ok(server) => Ok(Some(server)),
        Err(failure) if failure.cause != Cause::NotFound => Err(failure.into()),
        Err(failure) if report.diagnosis.blind_spots.is_empty() => Err(NoSuchServer(failure).into()),
        Err(failure) => bail!("{failure}; not everything could be seen, see `replwatch doctor`"),
    }
}
