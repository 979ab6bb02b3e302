//! The frame of every page, with the overall verdict.

use std::time::Duration;

use maud::{DOCTYPE, Markup, html};

use super::parts::{Tone, ago, badge};
use crate::alerts::State;
use crate::base::clock::Moment;
use crate::base::text::count;
use crate::outputs::report::{Report, Status};
use crate::outputs::state::DaemonState;

pub struct Page<'a> {
    pub title: &'a str,
    /// A page with a state has a verdict, and refreshes itself.
    pub state: Option<&'a DaemonState>,
    pub search: &'a str,
    pub content: Markup,
}

impl Page<'_> {
    pub fn render(self) -> String {
        self.render_above(html! {})
    }

    /// A refresh replaces the content, and leaves `plan` to the script.
    pub fn render_above(self, plan: Markup) -> String {
        let live = self.state.map(|state| (state, verdict(state)));
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title {
                        @if let Some((_, (tone, _))) = live { (tone.sign()) " " }
                        (self.title) " · replwatch"
                    }
                    link rel="icon" href="assets/icon.svg";
                    link rel="stylesheet" href="assets/page.css";
                    script type="module" src="assets/page.js" {}
                    @if live.is_some() { noscript { meta http-equiv="refresh" content="15"; } }
                }
                body {
                    (top_bar(self.search))
                    div id="offline" role="alert" hidden {}
                    main {
                        @if let Some((state, (tone, headline))) = live {
                            div id="verdict" { (banner(state, tone, headline)) }
                        }
                        div id="content" { (self.content) }
                        (plan)
                    }
                    footer { "replwatch " (env!("CARGO_PKG_VERSION")) }
                }
            }
        };
        page.into_string()
    }
}

fn top_bar(search: &str) -> Markup {
    html! {
        header {
            a.brand href="./" { img src="assets/icon.svg" alt="" width="22" height="22"; "replwatch" }
            nav {
                a href="runbooks" { "Runbooks" }
                a href="metrics" { "Metrics" }
                a href="api/v1/findings" { "JSON" }
            }
            form role="search" action="./" {
                input type="search" name="q" value=(search) placeholder="Search tables" aria-label="Search tables";
            }
        }
    }
}

fn verdict(state: &DaemonState) -> (Tone, &'static str) {
    let patience = state.config.interval * 4 + Duration::from_secs(30);
    if Moment::now().since(state.evaluated.moment) > patience {
        return (Tone::Unknown, "Unknown: the rules have not been evaluated lately");
    }
    let report = Report::of_daemon(state);
    match report.status {
        Status::Critical => (Tone::Critical, "Critical: data or writes are at risk"),
        Status::Warning => (Tone::Warning, "Warning: something needs attention"),
        _ if state.clusters.iter().any(|cluster| !cluster.monitor.settled) => {
            (Tone::Unknown, "Unknown: still starting")
        }
        Status::Unknown => (Tone::Unknown, "Unknown: not everything can be seen"),
        Status::Ok if !report.overview.notes.is_empty() => {
            (Tone::Info, "No alert, but not all is known to be healthy")
        }
        Status::Ok => (Tone::Ok, "Healthy"),
    }
}

fn banner(state: &DaemonState, tone: Tone, headline: &str) -> Markup {
    let alerts = || state.clusters.iter().flat_map(|cluster| &cluster.monitor.alerts);
    let in_state = |wanted: State| alerts().filter(|alert| alert.state == wanted).count();
    let watched = match state.clusters.as_slice() {
        [only] => only.name().to_owned(),
        all => count(all.len(), "cluster"),
    };
    html! {
        div class={ "verdict " (tone.class()) } {
            span.sign aria-hidden="true" { (tone.sign()) }
            div {
                strong { (headline) }
                p {
                    (watched) " · " (in_state(State::Firing)) " firing, " (in_state(State::Pending)) " pending, "
                    (in_state(State::Inhibited)) " inhibited · evaluated " (ago(state.evaluated.moment))
                }
            }
        }
        @if !state.last_reload_ok {
            p.card.pad {
                (badge(Tone::Warning, "reload failed"))
                " The earlier configuration is still in force. The daemon's log says why."
            }
        }
    }
}
