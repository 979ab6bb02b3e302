//! Sentences are written for terminals, with commands and keys in backticks. Here those become code.

use maud::{Markup, html};

pub fn sentence(text: &str) -> Markup {
    html! { @for (is_code, piece) in pieces(text) { @if is_code { code { (piece) } } @else { (piece) } } }
}

/// Up to the first full stop that is not in code.
pub fn first_sentence(text: &str) -> &str {
    let plain = pieces(text).into_iter().filter(|(is_code, _)| !is_code);
    let mut stops = plain.filter_map(|(_, piece)| Some(piece.find(". ")? + piece.as_ptr().addr()));
    stops.next().map_or(text, |stop| &text[..=stop - text.as_ptr().addr()])
}

/// Each with whether it is code. A quoted table name keeps its backticks, which SQL needs.
fn pieces(text: &str) -> Vec<(bool, &str)> {
    let (mut pieces, mut plain_from, mut at) = (Vec::new(), 0, 0);
    while let Some(next) = text[at..].chars().next() {
        let rest = &text[at..];
        let found = command(rest).or_else(|| quoted_name(rest)).or_else(|| marked(rest));
        if let Some((code, length)) = found {
            pieces.extend([(false, &text[plain_from..at]), (true, code)]);
            at += length;
            plain_from = at;
        } else {
            at += word(rest).unwrap_or(next.len_utf8());
        }
    }
    pieces.push((false, &text[plain_from..]));
    pieces
}

/// What to show, and the length of the text that it stands for.
type Code<'a> = Option<(&'a str, usize)>;

fn marked(text: &str) -> Code<'_> {
    let (code, _) = text.strip_prefix('`')?.split_once('`')?;
    Some((code, code.len() + 2))
}

/// Its arguments may hold backticks, within the shell's quotes.
fn command(text: &str) -> Code<'_> {
    let line = text.strip_prefix('`').filter(|line| line.starts_with("replwatch "))?;
    let (mut characters, mut quote) = (line.char_indices(), None);
    loop {
        match (characters.next()?, quote) {
            ((end, '`'), None) => return Some((&line[..end], end + 2)),
            ((_, opening @ ('\'' | '"')), None) => quote = Some(opening),
            ((_, '\\'), Some('"')) => _ = characters.next(),
            ((_, closing), Some(opening)) if closing == opening => quote = None,
            _ => {}
        }
    }
}

fn quoted_name(text: &str) -> Code<'_> {
    let part = |text: &str| identifier(text).or_else(|| word(text));
    let database = part(text)?;
    let name = &text[..database + 1 + part(text[database..].strip_prefix('.')?)?];
    name.contains('`').then_some((name, name.len()))
}

/// The length of the quoted identifier that `text` starts with.
fn identifier(text: &str) -> Option<usize> {
    let mut characters = text.strip_prefix('`')?.char_indices();
    loop {
        match characters.next()? {
            (end, '`') => return Some(end + 2),
            (_, '\\') => _ = characters.next(),
            _ => {}
        }
    }
}

fn word(text: &str) -> Option<usize> {
    let end = text.find(|character: char| !character.is_alphanumeric() && character != '_');
    Some(end.unwrap_or(text.len())).filter(|&length| length > 0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::text::{explain_command, table_name};

    #[test]
    fn backticks_become_code_and_the_rest_stays_text() {
        for (text, shown) in [
            ("Is `region` right? See `a<b`.", "Is <code>region</code> right? See <code>a&lt;b</code>."),
            ("d.`a b` and `d-1`.t, not d.t.", "<code>d.`a b`</code> and <code>`d-1`.t</code>, not d.t."),
            ("é ` <b>", "é ` &lt;b&gt;"),
        ] {
            assert_eq!(sentence(text).into_string(), shown);
        }
        assert_eq!(first_sentence("d.`a. b` is lost. Run `x`. Now."), "d.`a. b` is lost.");
        assert_eq!(first_sentence("No stop"), "No stop");
    }

    #[test]
    fn any_name_and_its_command_are_shown_as_they_must_be_typed() {
        let (mut random, alphabet) =
            (fastrand::Rng::with_seed(1), ['`', '\'', '"', '\\', '.', ' ', 'é', '$']);
        let mut odd = || String::from_iter((0..random.usize(..6)).map(|_| alphabet[random.usize(..8)])) + "-";
        for _ in 0..2000 {
            let (database, table) = (odd(), odd());
            let (name, command) = (table_name(&database, &table), explain_command(&database, &table));
            let text = format!("r2 of {name} is lost. Run `{command}`.");
            let code = pieces(&text).into_iter().filter_map(|(is_code, piece)| is_code.then_some(piece));
            assert_eq!(Vec::from_iter(code), [&name, &command], "{text}");
        }
    }
}
