//! The latest answer of each gate. A refresh does not ask again, so an answer must show when it no longer counts.

use std::sync::Arc;
use std::time::Duration;

use maud::{Markup, html};

use crate::base::clock::{Moment, Now};
use crate::base::text::shell_word;
use crate::cluster_report::ClusterReport;
use crate::gates::{Gate, GateAnswer, Verdict};
use crate::outputs::page::parts::{Tone, ago, and_more, badge, command, folded, sentence, url};

const CURRENT_FOR: Duration = Duration::from_secs(60);
const OPEN_REASONS: usize = 5;
const MOST_REASONS: usize = 200;

#[derive(Clone)]
pub struct Asked {
    pub answer: Arc<GateAnswer>,
    pub began: Now,
}

pub struct GateState {
    pub gate: Gate,
    pub latest: Option<Asked>,
    pub is_being_asked: bool,
}

impl Asked {
    pub fn new(answer: GateAnswer, began: Now) -> Self {
        Self { answer: Arc::new(answer), began }
    }

    /// Why it may no longer hold, if it may not.
    fn outdated(&self, report: &ClusterReport<'_>) -> Option<&'static str> {
        let mut starts = report.alerts.iter().map(|alert| alert.starts_at_unix_millis);
        if self.answer.answer == Verdict::Yes && starts.any(|start| start >= self.began.unix_millis) {
            return Some("An alert has begun since.");
        }
        (Moment::now().since(self.began.moment) > CURRENT_FOR).then_some("That is too long ago to act on.")
    }
}

pub fn section(report: &ClusterReport<'_>, name: &str, gates: &[GateState]) -> Markup {
    let cluster = report.view.cluster();
    html! {
        h2 { "Gates" }
        p.muted {
            "They are asked when this page is opened, not when it refreshes. "
            a href=(url("server", &[("cluster", cluster), ("server", name), ("ask", "true")])) { "Ask again" }
        }
        div.columns { @for gate in gates { div { (card(report, name, gate)) } } }
    }
}

fn card(report: &ClusterReport<'_>, name: &str, state: &GateState) -> Markup {
    let outdated = state.latest.as_ref().and_then(|asked| asked.outdated(report));
    let (tone, word) = match (state.latest.as_ref().map(|asked| asked.answer.answer), outdated) {
        (None, _) if state.is_being_asked => (Tone::Unknown, "asking"),
        (None, _) => (Tone::Unknown, "not asked"),
        (_, Some(_)) => (Tone::Unknown, "out of date"),
        (Some(Verdict::Yes), _) => (Tone::Ok, "yes"),
        (Some(Verdict::No), _) => (Tone::Warning, "no"),
        (Some(Verdict::Unknown), _) => (Tone::Unknown, "cannot tell"),
    };
    let question = match state.gate {
        Gate::OkToStop => "Can it be stopped?",
        Gate::OkToDrop => "Can its disks be thrown away?",
        Gate::Wait => "Has it caught up?",
    };
    let arguments = format!("{} --cluster {}", shell_word(name), shell_word(report.view.cluster()));
    html! {
        article class={ "card alert " (tone.class()) } id=(state.gate) {
            div.heading {
                strong { (question) }
                (badge(tone, word))
                @if let Some(asked) = &state.latest {
                    span.aside.muted {
                        "asked " (ago(asked.began.moment))
                        @if state.is_being_asked { ", and again now" }
                    }
                }
            }
            @if let Some(asked) = &state.latest { (answer(&asked.answer, outdated)) }
            div.pad { (command(&format!("replwatch {} {arguments}", state.gate))) }
        }
    }
}

fn answer(answer: &GateAnswer, outdated: Option<&str>) -> Markup {
    let reasons = answer.reasons.iter().take(MOST_REASONS);
    let reasons = reasons.map(|reason| html! { li { p { (sentence(&reason.summary)) } } });
    let asides = answer.downtime.iter().map(|downtime| &downtime.summary).chain(&answer.notes);
    let asides = asides.filter(|_| outdated.is_none());
    html! {
        div.pad {
            @if let Some(why) = outdated {
                p.muted { "It said: “" (sentence(&answer.summary)) "” " (why) }
            } @else {
                p { (sentence(&answer.summary)) }
            }
        }
        (folded(&format!("{}-reasons", answer.gate), OPEN_REASONS, reasons))
        (and_more(answer.reasons.len(), MOST_REASONS))
        ul.items { @for line in asides { li { p.muted { (sentence(line)) } } } }
    }
}
