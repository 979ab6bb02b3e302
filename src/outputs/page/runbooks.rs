//! The runbooks as a page, so that an alert's link works with nothing but the daemon.

use maud::{PreEscaped, html};
use pulldown_cmark::{Event, Options, Parser, Tag, TextMergeStream};

use super::layout::Page;
use crate::outputs::reference;

pub fn runbooks() -> String {
    let content = html! { article.prose { (PreEscaped(to_html(&reference::runbooks()))) } };
    Page { title: "Runbooks", state: None, search: "", content }.render()
}

/// A heading's id is its text in lower case, which is what `runbook_url` links to.
fn to_html(markdown: &str) -> String {
    let mut parsed = TextMergeStream::new(Parser::new_ext(markdown, Options::ENABLE_TABLES)).peekable();
    let mut events = Vec::new();
    while let Some(mut event) = parsed.next() {
        if let (Event::Start(Tag::Heading { id, .. }), Some(Event::Text(text))) = (&mut event, parsed.peek())
        {
            *id = Some(text.to_lowercase().replace(' ', "-").into());
        }
        events.push(match event {
            // Such as `<replica>` in a sentence, which is a placeholder and no tag.
            Event::InlineHtml(text) => Event::Text(text),
            event => event,
        });
    }
    let mut page = String::new();
    pulldown_cmark::html::push_html(&mut page, events.into_iter());
    page
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_alert_has_its_anchor() {
        let page = super::runbooks();
        for rule in crate::rules::ALL {
            assert!(page.contains(&format!("<h2 id=\"{}\">", rule.name.to_lowercase())), "{}", rule.name);
        }
    }
}
