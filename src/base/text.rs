//! Quoting and wording. Whatever comes from the cluster or the user passes through here to stay text.

use std::time::Duration;

use super::raw_bytes::byte_of;

fn quoted(text: &str, quote: char) -> String {
    let mut out = String::from(quote);
    for c in text.chars() {
        match c {
            '\\' => out.push_str("\\\\"),
            c if c == quote => out.extend(['\\', c]),
            c if c.is_ascii_control() => out.push_str(&format!("\\x{:02X}", u32::from(c))),
            c => push_spelt(&mut out, c),
        }
    }
    out.push(quote);
    out
}

/// A byte that is not UTF-8 is written as in SQL.
fn push_spelt(out: &mut String, c: char) {
    match byte_of(c) {
        Some(byte) => out.push_str(&format!("\\x{byte:02X}")),
        None => out.push(c),
    }
}

/// A SQL string literal.
pub fn literal(text: &str) -> String {
    quoted(text, '\'')
}

/// SQL string literals, for `IN (...)`.
pub fn literals<T: AsRef<str>>(texts: impl IntoIterator<Item = T>) -> String {
    texts.into_iter().map(|text| literal(text.as_ref())).collect::<Vec<_>>().join(", ")
}

/// A SQL identifier. Always quoted, since any word may be a keyword in some version.
pub fn identifier(name: &str) -> String {
    quoted(name, '`')
}

/// `database.table` as people read it, and as `replwatch explain` takes it.
pub fn table_name(database: &str, table: &str) -> String {
    let part = |name: &str| {
        let plain = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
        if plain { name.to_owned() } else { identifier(name) }
    };
    format!("{}.{}", part(database), part(table))
}

/// The command that explains a table, ready to paste.
pub fn explain_command(database: &str, table: &str) -> String {
    format!("replwatch explain {}", shell_word(&table_name(database, table)))
}

/// One shell word.
pub fn shell_word(text: &str) -> String {
    let text = printable(text);
    shlex::try_quote(&text).map_or_else(|_| "''".to_owned(), Into::into)
}

/// Escapes control characters, which could otherwise forge lines or drive a terminal.
pub fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() { out.extend(c.escape_default()) } else { push_spelt(&mut out, c) }
    }
    out
}

/// The first line, printable and at most `max_chars` long.
pub fn one_line(text: &str, max_chars: usize) -> String {
    let line = text.trim().lines().next().unwrap_or_default();
    match line.char_indices().nth(max_chars) {
        Some((end, _)) => printable(&line[..end]) + "…",
        None => printable(line),
    }
}

/// A duration in its two largest units.
pub fn span(duration: Duration) -> String {
    let whole = humantime::format_duration(match duration.as_secs() {
        0 => Duration::from_millis(duration.subsec_millis().into()),
        seconds => Duration::from_secs(seconds),
    });
    whole.to_string().split(' ').take(2).collect::<Vec<_>>().join(" ")
}

/// "1 lock", "2 locks", "2 entries".
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match (number.try_into().unwrap_or(u64::MAX), noun.strip_suffix("ry")) {
        (1, _) => format!("1 {noun}"),
        (number, Some(stem)) => format!("{number} {stem}ries"),
        (number, None) => format!("{number} {noun}s"),
    }
}

/// The first `shown` names, and how many are left out.
pub fn some_of(names: impl IntoIterator<Item: Into<String>>, shown: usize) -> String {
    let mut names = names.into_iter();
    let first = names.by_ref().take(shown).map(Into::into).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

pub fn bytes(bytes: u64) -> String {
    indicatif::HumanBytes(bytes).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoting_keeps_text_as_text() {
        assert_eq!(literal("a'b\\c\n"), r"'a\'b\\c\x0A'");
        assert_eq!(identifier("a`b"), r"`a\`b`");
        assert_eq!(table_name("d", "a.b"), "d.`a.b`");
        assert_eq!(shlex::split(&shell_word("it's $x")).unwrap(), ["it's $x"]);
        assert_eq!(one_line("\x1b[2Jabc\nsecond", 6), "\\u{1b}[2Jab…");
    }

    #[test]
    fn wording() {
        assert_eq!(span(Duration::from_secs(3725)), "1h 2m");
        assert_eq!(
            [count(1, "entry"), count(2, "entry"), count(0, "lock")],
            ["1 entry", "2 entries", "0 locks"]
        );
    }
}
