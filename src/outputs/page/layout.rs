//! The frame of every page.

use maud::{DOCTYPE, Markup, html};

use super::banner::Banner;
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

    /// `rest` follows the content, and a refresh of the content leaves it alone.
    pub fn render_above(self, rest: Markup) -> String {
        let banner = self.state.map(Banner::of);
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title {
                        @if let Some(banner) = &banner { (banner.tone.sign()) " " }
                        (self.title) " · replwatch"
                    }
                    link rel="icon" href="assets/icon.svg";
                    link rel="stylesheet" href="assets/page.css";
                    script type="module" src="assets/page.js" {}
                    @if banner.is_some() { noscript { meta http-equiv="refresh" content="15"; } }
                }
                body {
                    (top_bar(self.search))
                    div id="offline" role="alert" hidden {}
                    main {
                        @if let Some(banner) = &banner {
                            // The script removes this as soon as it runs.
                            p id="scriptless" { strong { "This page's script is not running. Mind the time below, and reload." } }
                            div id="verdict" { (banner.render()) }
                        }
                        div id="content" { (self.content) }
                        (rest)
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
                a href="tables" { "Tables" }
                a href="history" { "History" }
                a href="runbooks" { "Runbooks" }
                a.for-tools href="metrics" { "Metrics" }
                a.for-tools href="api/v1/findings" { "JSON" }
            }
            form role="search" action="./" {
                input type="search" name="q" value=(search) placeholder="Table or ZooKeeper path" aria-label="Search tables";
            }
        }
    }
}
