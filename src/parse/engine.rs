//! `engine_full`, the only place where a table's own settings show.

use std::collections::BTreeMap;

#[derive(Debug, PartialEq)]
enum Token {
    Word(String),
    Text(String),
    Symbol(char),
}

fn tokens(sql: &str) -> Vec<Token> {
    let (mut tokens, mut chars) = (Vec::new(), sql.chars().peekable());
    let in_word = |c: &char| c.is_alphanumeric() || matches!(c, '_' | '.' | '-');
    while let Some(first) = chars.next() {
        if matches!(first, '\'' | '`' | '"') {
            let mut text = String::new();
            while let Some(c) = chars.next() {
                match c {
                    '\\' => text.extend(chars.next().map(unescape)),
                    c if c == first && chars.next_if_eq(&first).is_none() => break,
                    c => text.push(c),
                }
            }
            tokens.push(Token::Text(text));
        } else if in_word(&first) {
            let rest = std::iter::from_fn(|| chars.next_if(in_word));
            tokens.push(Token::Word(std::iter::once(first).chain(rest).collect()));
        } else if !first.is_whitespace() {
            tokens.push(Token::Symbol(first));
        }
    }
    tokens
}

fn unescape(c: char) -> char {
    match c {
        'n' => '\n',
        't' => '\t',
        'r' => '\r',
        '0' => '\0',
        c => c,
    }
}

/// The SETTINGS clause. Of a call such as `disk(...)` only the name is kept: its arguments hold secrets.
pub fn settings(engine_full: &str) -> BTreeMap<String, String> {
    let mut depth = 0usize;
    let mut outer = tokens(engine_full);
    outer.retain(|token| {
        match token {
            Token::Symbol('(' | '[') => depth += 1,
            Token::Symbol(')' | ']') => depth = depth.saturating_sub(1),
            _ => return depth == 0,
        }
        false
    });
    let clause = outer.iter().rposition(|token| matches!(token, Token::Word(word) if word == "SETTINGS"));
    let assignments = clause.map_or(&[][..], |start| &outer[start + 1..]);
    let setting = |tokens: &[Token]| match tokens {
        [
            Token::Word(name) | Token::Text(name),
            Token::Symbol('='),
            Token::Word(value) | Token::Text(value),
            ..,
        ] => Some((name.clone(), value.clone())),
        _ => None,
    };
    assignments.split(|token| *token == Token::Symbol(',')).filter_map(setting).collect()
}

/// The engine's leading string arguments: a Replicated database's path, shard and replica.
pub fn arguments(engine_full: &str) -> Vec<String> {
    let inside = tokens(engine_full).into_iter().skip(2).filter(|token| *token != Token::Symbol(','));
    inside.map_while(|token| if let Token::Text(text) = token { Some(text) } else { None }).collect()
}

/// Replaces each `{name}`, in replacements too. `None` if one is unknown, or they never end.
pub fn expand_macros<'a>(text: &str, lookup: impl Fn(&str) -> Option<&'a str>) -> Option<String> {
    let mut text = text.to_owned();
    for _ in 0..32 {
        let Some(open) = text.find('{') else { return Some(text) };
        let close = open + text[open..].find('}')?;
        let value = lookup(&text[open + 1..close])?;
        text.replace_range(open..=close, value);
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_read_past_look_alikes() {
        let found = settings(
            "ReplicatedMergeTree('/a SETTINGS x = 1', '{replica}') ORDER BY (`SETTINGS`, b) \
             SETTINGS disk = disk(type = s3, secret = 'k,1'), root = '/it\\'s, {shard}', keep = 10",
        );
        let found: Vec<_> = found.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        assert_eq!(found, [("disk", "disk"), ("keep", "10"), ("root", "/it's, {shard}")]);
        assert!(settings("ReplicatedMergeTree('/a', 'r', date, id, 8192)").is_empty());
    }

    #[test]
    fn arguments_and_macros() {
        assert_eq!(arguments("Replicated('/db', '{shard}', 'r') SETTINGS a = 'b'"), ["/db", "{shard}", "r"]);
        let lookup = |name: &str| {
            [("a", "{b}x"), ("b", "y"), ("loop", "{loop}")].iter().find(|m| m.0 == name).map(|m| m.1)
        };
        assert_eq!(expand_macros("/{a}/{b}", lookup).as_deref(), Some("/yx/y"));
        assert_eq!((expand_macros("{c}", lookup), expand_macros("{loop}", lookup)), (None, None));
    }
}
