//! A table's steps, with commands to copy. The script keeps them as they are once the reader has started.

use maud::{Markup, html};

use super::parts::{Tone, badge, command, sentence};
use crate::base::clock::Moment;
use crate::plans::explanation::ShardExplanation;
use crate::plans::step::{Action, Step};

/// Every page of a table has this, even with no entry, so that a kept plan has its place while the table is away.
///
/// `subject` is what the browser keeps the plan under, and `read_at` when its facts were read.
pub fn section(subject: &str, entries: &[ShardExplanation], read_at: Moment, repair: &str) -> Markup {
    let with_steps: Vec<_> = entries.iter().filter(|entry| !entry.steps.is_empty()).collect();
    let age = Moment::now().since(read_at).as_millis();
    html! {
        (kept_notice())
        div id="plan" data-subject=(subject) {
            @if !with_steps.is_empty() {
                div data-age-millis=(age) {
                    h2 { "Plan" }
                    @if with_steps.iter().flat_map(|entry| &entry.steps).any(can_be_carried_out) {
                        (ways_to_run(repair))
                    }
                    @for entry in with_steps { (task(entry)) }
                }
            }
        }
    }
}

fn can_be_carried_out(step: &Step) -> bool {
    step.is_runnable() || step.if_accepted().is_some()
}

/// The script fills it in and shows it.
fn kept_notice() -> Markup {
    html! {
        div id="kept" class="card pad info" hidden {
            p { (badge(Tone::Info, "kept plan")) " " span id="kept-state" {} }
            details id="renewal" {
                summary { "Ask for a new plan" }
                p {
                    "The kept plan is then gone from this browser. If it is half done, finish it first: a new plan \
                     does not know its copies."
                }
                button id="renew" type="button" { "Discard the kept plan" }
            }
        }
    }
}

fn ways_to_run(repair: &str) -> Markup {
    html! {
        div.card.pad {
            p { "To have a plan carried out and proven, run this. It asks before it changes anything." }
            (command(repair))
            p.muted {
                "Or take the steps by hand, in order, and stop at the first that fails. Once you copy or tick one, \
                 this browser keeps the plan as it is."
            }
            noscript { p { strong { "Without JavaScript, the plan changes as you go. Save this page first." } } }
        }
    }
}

fn task(entry: &ShardExplanation) -> Markup {
    html! {
        div.card.task {
            div.heading {
                strong { "Steps for " (entry.title) }
            }
            (steps(&entry.steps))
        }
    }
}

fn steps(steps: &[Step]) -> Markup {
    html! { ol.steps { @for each in steps { (step(each)) } } }
}

fn step(step: &Step) -> Markup {
    let words = html! {
        @match step.action {
            Action::Confirm { .. } => { (badge(Tone::Warning, "your decision")) " " },
            Action::Prove { .. } => { (badge(Tone::Info, "proof")) " " },
            Action::CleanUp { .. } => { (badge(Tone::Info, "clean-up")) " " },
            _ => {},
        }
        @if step.destructive { (badge(Tone::Critical, "destructive")) " " }
        (sentence(&step.description))
    };
    html! {
        li.step {
            @if step.if_accepted().is_some() {
                p { (words) }
            } @else {
                label { input type="checkbox" name=(step.id) title="Done" autocomplete="off"; span { (words) } }
            }
            @if let Some(risk) = &step.risk { p { strong { "Risk: " } (sentence(risk)) } }
            @for (label, line) in step.commands() { small { (label) } (command(&line)) }
            @match &step.action {
                Action::Confirm { needs_id, then } => {
                    p.muted {
                        "Its id is " code { (step.id) } "."
                        @if *needs_id { " A repair takes it only with " code { "--accept " (step.id) } "." }
                    }
                    p { strong { "Only if you accept that:" } }
                    (steps(then))
                },
                Action::CleanUp { then } => {
                    p { strong { "Only if every proof has returned 1:" } }
                    (steps(then))
                },
                _ => {},
            }
        }
    }
}
