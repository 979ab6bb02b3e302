//! `engine_full`, the only place where a table's own settings show.

use std::collections::BTreeMap;

#[derive(Debug, PartialEq)]
pub(super) enum Token {
    Word(String),
    Text(String),
    Symbol(char),
}

fn tokens(sql: &str) -> Vec<Token> {
    located(sql).into_iter().map(|(_, token)| token).collect()
}

/// Each token, with the byte at which it starts.
pub(super) fn located(sql: &str) -> Vec<(usize, Token)> {
    let (mut tokens, mut chars) = (Vec::new(), sql.char_indices().peekable());
    let in_word = |c: char| c.is_alphanumeric() || matches!(c, '_' | '.' | '-');
    while let Some((at, first)) = chars.next() {
        if matches!(first, '\'' | '`' | '"') {
            let mut text = String::new();
            while let Some((_, c)) = chars.next() {
                match c {
                    '\\' => text.extend(chars.next().map(|(_, c)| unescape(c))),
                    c if c == first && chars.next_if(|next| next.1 == first).is_none() => break,
                    c => text.push(c),
                }
            }
            tokens.push((at, Token::Text(text)));
        } else if in_word(first) {
            let rest = std::iter::from_fn(|| chars.next_if(|next| in_word(next.1))).map(|(_, c)| c);
            tokens.push((at, Token::Word(std::iter::once(first).chain(rest).collect())));
        } else if !first.is_whitespace() {
            tokens.push((at, Token::Symbol(first)));
        }
    }
    tokens
}

/// The tokens that are inside no brackets.
pub(super) fn outermost(sql: &str) -> Vec<(usize, Token)> {
    let (mut tokens, mut depth) = (located(sql), 0usize);
    tokens.retain(|(_, token)| {
        match token {
            Token::Symbol('(' | '[') => depth += 1,
            Token::Symbol(')' | ']') => depth = depth.saturating_sub(1),
            _ => return depth == 0,
        }
        false
    });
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
    let outer: Vec<Token> = outermost(engine_full).into_iter().map(|(_, token)| token).collect();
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

/// The engine's leading arguments, quoted or not: a Distributed table's cluster, database and table.
pub fn names(engine_full: &str) -> Vec<String> {
    let inside = tokens(engine_full).into_iter().skip(2).filter(|token| *token != Token::Symbol(','));
    let name =
        |token: Token| if let Token::Text(name) | Token::Word(name) = token { Some(name) } else { None };
    inside.map_while(name).collect()
}

/// From `CREATE MATERIALIZED VIEW`: the database and table after `TO`, if it has no inner table, and its query.
pub fn view_target_and_query(statement: &str) -> (Option<(String, String)>, &str) {
    let (starts, outer): (Vec<usize>, Vec<Token>) = outermost(statement).into_iter().unzip();
    let find =
        |keyword: &str| outer.iter().position(|token| matches!(token, Token::Word(word) if word == keyword));
    let end = find("AS").unwrap_or(outer.len());
    let target = find("TO").and_then(|to| qualified_name(outer.get(to + 1..end)?));
    let query = starts.get(end).and_then(|&start| statement.get(start..)).unwrap_or_default();
    (target.map(|(database, table)| (database.to_owned(), table.to_owned())), query)
}

/// A dot is part of the word beside it.
fn qualified_name(tokens: &[Token]) -> Option<(&str, &str)> {
    match tokens {
        [Token::Text(database), Token::Word(dot), Token::Text(table), ..] if dot == "." => {
            Some((database.as_str(), table.as_str()))
        }
        [Token::Text(database), Token::Word(table), ..] => {
            Some((database.as_str(), table.strip_prefix('.')?))
        }
        [Token::Word(database), Token::Text(table), ..] => {
            Some((database.strip_suffix('.')?, table.as_str()))
        }
        [Token::Word(name), ..] => name.split_once('.'),
        _ => None,
    }
}

/// What follows the engine and its arguments, as written.
pub fn clauses(engine_full: &str) -> Option<&str> {
    engine_full.get(outermost(engine_full).get(1)?.0..)
}

/// Whether the order of a replicated table's blocks decides which rows a merge keeps, beyond a tie of versions.
pub fn depends_on_block_order(engine_full: &str) -> bool {
    let arguments = engine_full.strip_suffix(clauses(engine_full).unwrap_or_default()).unwrap_or(engine_full);
    // The first two arguments are the path and the replica.
    let columns =
        tokens(arguments).iter().filter(|token| **token == Token::Symbol(',')).count().saturating_sub(1);
    match engine_full.split(['(', ' ']).next().unwrap_or_default() {
        // With `is_deleted`, a row can also outlive the later one that deleted it.
        "ReplicatedReplacingMergeTree" => columns != 1,
        "ReplicatedMergeTree"
        | "ReplicatedSummingMergeTree"
        | "ReplicatedAggregatingMergeTree"
        | "ReplicatedVersionedCollapsingMergeTree"
        | "ReplicatedGraphiteMergeTree" => false,
        _ => true,
    }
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
    fn clauses_are_found_past_any_path() {
        let engine = r"ReplicatedSummingMergeTree('/a) \' ORDER BY', '{replica}', (b, c)) ORDER BY (a, b)";
        assert_eq!(clauses(engine), Some("ORDER BY (a, b)"));
        assert_eq!(clauses("ReplicatedMergeTree('/a', 'r', date, id, 8192)"), None);
    }

    #[test]
    fn a_views_target_is_read_however_it_is_quoted() {
        let target = |clause: &str| {
            let statement = format!("CREATE MATERIALIZED VIEW d.v {clause} AS SELECT a AS b FROM d.t");
            let (target, query) = view_target_and_query(&statement);
            assert_eq!(query, "AS SELECT a AS b FROM d.t");
            target.map(|(database, table)| format!("{database}|{table}"))
        };
        assert_eq!(target("TO d.u (`a` UInt8)").as_deref(), Some("d|u"));
        assert_eq!(target("TO d.`a.b` (`a` UInt8)").as_deref(), Some("d|a.b"));
        assert_eq!(target("TO `a b`.u").as_deref(), Some("a b|u"));
        assert_eq!(target("TO `a b`.`AS`").as_deref(), Some("a b|AS"));
        assert_eq!(target("TO INNER UUID 'u1' (`a` UInt8) ENGINE = Log"), None);
        assert_eq!(target("(`a` Date) ENGINE = MergeTree ORDER BY a TTL a TO DISK 'cold'"), None);
    }

    #[test]
    fn a_version_column_frees_a_table_from_the_order_of_its_blocks() {
        let depends = |family: &str, columns: &str| {
            depends_on_block_order(&format!(
                "Replicated{family}MergeTree('/a,b', 'r'{columns}) ORDER BY (a, b)"
            ))
        };
        assert!(
            depends("Replacing", "") && depends("Replacing", ", v, gone") && depends("Collapsing", ", s")
        );
        assert!(!depends("Replacing", ", v") && !depends("Summing", ", (a, b)") && !depends("", ""));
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
