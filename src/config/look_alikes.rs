//! Characters that come with text pasted from a document or a chat, and look like syntax without being it.

pub const CURLY_QUOTES: [char; 5] = ['“', '”', '„', '‘', '’'];
const NON_BREAKING_SPACES: [char; 2] = ['\u{a0}', '\u{202f}'];

/// The first line with one before any comment, and what to call it.
pub fn first_in(text: &str) -> Option<(usize, &'static str)> {
    text.lines().zip(1..).find_map(|(line, number)| {
        let line = line.split('#').next()?;
        let quote = line.contains(CURLY_QUOTES).then_some("a curly quote");
        let space = line.contains(NON_BREAKING_SPACES).then_some("a non-breaking space");
        Some((number, quote.or(space)?))
    })
}
