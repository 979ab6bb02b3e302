//! Asks every enabled rule about every subject.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use super::rule::{Answer, Check, Context, Verdict};
use super::{ALL, Rule, servers};
use crate::config::{Overrides, RuleSettings, Severity};
use crate::history::History;
use crate::labels::{CLUSTER, Labels, Pairs, identity};
use crate::view::View;
use crate::{limits, text};

#[derive(Clone, PartialEq)]
pub struct Finding {
    pub rule: &'static Rule,
    pub severity: Severity,
    pub hold: Duration,
    pub labels: Labels,
    pub cause: Option<String>,
    pub summary: String,
    /// What it depends on, so that an outage there can explain it.
    pub server: Option<String>,
    pub ensemble: Option<String>,
}

impl Finding {
    /// An alert is its name and labels. Cause, summary and severity may change within one incident.
    pub fn id(&self) -> u64 {
        identity(self.rule.name, self.labels.iter())
    }

    /// Sorts the most severe first.
    pub fn order(&self) -> impl Ord {
        (std::cmp::Reverse(self.severity), self.rule.name, &self.labels)
    }
}

#[derive(Default)]
pub struct Evaluation {
    pub findings: Vec<Finding>,
    /// Subjects for which a rule answered *cannot tell*.
    unknown: HashSet<u64>,
    /// Rules that cannot tell for any subject that they did not name.
    unknown_rules: HashSet<&'static str>,
    /// Subjects that such rules named as clear.
    clear: HashSet<u64>,
}

impl Evaluation {
    /// For an earlier finding that is not among these: whether it is over, or only out of sight.
    pub fn confirms_end_of(&self, earlier: &Finding, view: &View<'_>) -> bool {
        let (id, label) = (earlier.id(), |name| earlier.labels.get(name));
        if self.unknown.contains(&id)
            || (self.unknown_rules.contains(earlier.rule.name) && !self.clear.contains(&id))
        {
            return false;
        }
        let discovering = view.snapshot.discovery.only().is_some_and(|it| it.remembered().is_none());
        let (Some(database), Some(name), Some(path)) =
            (label("database"), label("table"), label("zookeeper_path"))
        else {
            let no_ensemble_known =
                label("ensemble").is_some() && view.snapshot.ensembles(view.setup).is_empty();
            return !discovering && (!no_ensemble_known || view.lists_every_table());
        };
        match view.shards_of(database, name).iter().find(|table| table.path == path) {
            None => view.lists_every_table() || !view.setup.cluster.tables.allows(database, name),
            Some(table) => {
                let is_listed = |replica| table.replicas.iter().any(|it| it.name == replica);
                table.znodes.is_some() || label("replica").is_none_or(is_listed)
            }
        }
    }
}

/// Takes one rule's answers.
pub struct Verdicts<'a> {
    rule: &'static Rule,
    settings: Option<&'a RuleSettings>,
    cluster: &'a str,
    evaluation: &'a mut Evaluation,
    dropped: usize,
}

impl Verdicts<'_> {
    fn overrides(&self, table: Option<(&str, &str)>) -> Overrides {
        let Some(RuleSettings { base, tables }) = self.settings else { return Overrides::default() };
        let own = table.and_then(|(database, name)| tables.iter().find(|it| it.0.matches(database, name)));
        own.map_or(*base, |(_, own)| Overrides {
            enabled: own.enabled.or(base.enabled),
            severity: own.severity.or(base.severity),
            hold: own.hold.or(base.hold),
            threshold: own.threshold.or(base.threshold),
        })
    }

    /// Asks `judge` about the subject with these labels, with the threshold that is configured for it.
    pub fn judge(
        &mut self,
        context: &Context<'_>,
        labels: &Pairs<'_>,
        judge: impl FnOnce(&Context<'_>) -> Verdict,
    ) {
        self.judge_linked(context, labels, None, None, judge);
    }

    /// Like `judge`, for a subject that depends on a server or an ensemble that its labels do not name.
    pub fn judge_linked(
        &mut self,
        context: &Context<'_>,
        labels: &Pairs<'_>,
        server: Option<&str>,
        ensemble: Option<&str>,
        judge: impl FnOnce(&Context<'_>) -> Verdict,
    ) {
        let label = |name| labels.iter().find(|pair| pair.0 == name).map(|pair| pair.1);
        let overrides = self.overrides(label("database").zip(label("table")));
        let all_labels = labels.iter().copied().chain([(CLUSTER, self.cluster)]);
        let context = Context { threshold: overrides.threshold.or(self.rule.threshold), ..*context };
        let verdict = if overrides.enabled == Some(false) { super::rule::CLEAR } else { judge(&context) };
        match verdict {
            Some(Answer::DoesNotHold) if matches!(self.rule.check, Check::Own(_)) => {
                self.evaluation.clear.insert(identity(self.rule.name, all_labels));
            }
            Some(Answer::DoesNotHold) => {}
            Some(Answer::Holds(problem)) if self.evaluation.findings.len() < limits::FINDINGS => {
                self.evaluation.findings.push(Finding {
                    rule: self.rule,
                    severity: overrides.severity.unwrap_or(self.rule.severity),
                    hold: overrides.hold.unwrap_or(self.rule.hold),
                    labels: Labels::new(all_labels),
                    cause: problem.cause,
                    summary: text::printable(&problem.summary),
                    server: problem.server.or(server.or(label("server")).map(str::to_owned)),
                    ensemble: ensemble.or(label("ensemble")).map(str::to_owned),
                });
            }
            unknown => {
                self.dropped += usize::from(unknown.is_some());
                self.evaluation.unknown.insert(identity(self.rule.name, all_labels));
            }
        }
    }

    /// For a rule that finds its subjects in a reading which is missing: none of its other alerts resolves.
    pub fn cannot_tell_of_others(&mut self) {
        if self.overrides(None).enabled != Some(false) {
            self.evaluation.unknown_rules.insert(self.rule.name);
        }
    }

    fn ask(&mut self, context: &Context<'_>) {
        let view = context.view;
        match self.rule.check {
            Check::Cluster(check) => self.judge(context, &[], check),
            Check::Server(check) => {
                for &server in &view.servers {
                    self.judge(context, &[("server", server.name())], |context| check(context, server));
                }
            }
            Check::Ensemble(check) => {
                for ensemble in view.snapshot.ensembles(view.setup) {
                    self.judge(context, &[("ensemble", ensemble)], |context| check(context, ensemble));
                }
            }
            Check::Table(check) => {
                for table in &view.tables {
                    self.judge_linked(context, &table.labels(), None, Some(table.ensemble), |it| {
                        check(it, table)
                    });
                }
            }
            Check::Replica(check) => {
                for (table, replica) in view.replicas() {
                    let (labels, server) =
                        (table.replica_labels(replica.name), replica.server.map(|it| it.name()));
                    self.judge_linked(context, &labels, server, Some(table.ensemble), |it| {
                        check(it, table, replica)
                    });
                }
            }
            Check::Own(check) => check(context, self),
        }
    }
}

pub fn evaluate(view: &View<'_>, history: &History, settings: &BTreeMap<String, RuleSettings>) -> Evaluation {
    let (mut evaluation, mut dropped) = (Evaluation::default(), 0);
    let context = Context { view, history, threshold: None };
    // If there are too many findings, it is the lesser ones that are left out.
    let mut rules = ALL.to_vec();
    rules.sort_by_key(|rule| {
        (matches!(rule.check, Check::Replica(_) | Check::Table(_)), std::cmp::Reverse(rule.severity))
    });
    for rule in rules {
        let (settings, cluster) = (settings.get(rule.name), view.cluster());
        let mut verdicts = Verdicts { rule, settings, cluster, evaluation: &mut evaluation, dropped: 0 };
        verdicts.ask(&context);
        dropped += verdicts.dropped;
    }
    if dropped > 0 {
        let summary = format!("{dropped} findings are left out: one cluster may have {}", limits::FINDINGS);
        evaluation.findings.push(servers::over_limit(view.cluster(), "findings", summary));
    }
    evaluation
}
