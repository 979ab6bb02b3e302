//! The column list of a `CREATE TABLE`, as a server prints it.

use super::definition::engine_clause;
use super::engine::{self, Token, located, outermost};

/// What may follow a column's type.
const MODIFIERS: [&str; 9] =
    ["DEFAULT", "MATERIALIZED", "ALIAS", "EPHEMERAL", "COMMENT", "CODEC", "STATISTICS", "TTL", "SETTINGS"];

/// A plain MergeTree whose parts fit the table. It stores what it is given: it computes no column and expires no row.
pub struct Twin {
    /// From the column list to the settings.
    pub definition: String,
    /// The stored columns, quoted.
    pub columns: Vec<String>,
}

pub fn twin(statement: &str) -> Option<Twin> {
    let (mut entries, mut columns) = (Vec::new(), Vec::new());
    for entry in column_list(statement)? {
        if !entry.starts_with('`') {
            entries.extend((!entry.starts_with("CONSTRAINT ")).then(|| entry.to_owned()));
            continue;
        }
        let (head, modifiers) = sections(entry, &MODIFIERS);
        let modifier = |word: &str| modifiers.iter().find(|text| text.starts_with(word));
        if modifier("ALIAS").is_some() {
            entries.push(entry.to_owned());
        } else if modifier("EPHEMERAL").is_none() {
            columns.push(head.get(..located(head).get(1)?.0)?.trim_end().to_owned());
            entries.push(modifier("CODEC").map_or(head.to_owned(), |codec| format!("{head} {codec}")));
        }
    }
    let (keys, rest) = sections(engine::clauses(engine_clause(statement)?)?, &["TTL", "SETTINGS", "COMMENT"]);
    let settings = rest.iter().find(|text| text.starts_with("SETTINGS")).unwrap_or(&"");
    let definition = format!("({}) ENGINE = MergeTree {keys} {settings}", entries.join(", "));
    (!columns.is_empty()).then(|| Twin { definition: definition.trim_end().to_owned(), columns })
}

/// The entries within the statement's first pair of brackets.
fn column_list(statement: &str) -> Option<Vec<&str>> {
    let (mut entries, mut start, mut depth) = (Vec::new(), 0, 0usize);
    for (at, token) in located(statement) {
        match (token, depth) {
            (Token::Symbol('('), 0) => (start, depth) = (at + 1, 1),
            (Token::Symbol('(' | '['), _) => depth += 1,
            (Token::Symbol(end @ (',' | ')')), 1) => {
                entries.push(statement.get(start..at)?.trim());
                if end == ')' {
                    return Some(entries);
                }
                start = at + 1;
            }
            (Token::Symbol(')' | ']'), _) => depth = depth.checked_sub(1)?,
            _ => {}
        }
    }
    None
}

/// What precedes the first of the keywords, and each section that starts with one.
fn sections<'t>(text: &'t str, keywords: &[&str]) -> (&'t str, Vec<&'t str>) {
    let is_keyword = |token: &Token| matches!(token, Token::Word(word) if keywords.contains(&word.as_str()));
    let starts = outermost(text).into_iter().filter(|(_, token)| is_keyword(token)).map(|(at, _)| at);
    let bounds: Vec<usize> = std::iter::once(0).chain(starts).chain([text.len()]).collect();
    let mut pieces = bounds.windows(2).map(|pair| text[pair[0]..pair[1]].trim());
    (pieces.next().unwrap_or_default(), pieces.collect())
}

#[test]
fn a_twin_stores_computed_columns_and_expires_nothing() {
    let twin = twin(
        "CREATE TABLE d.`a (b` (`a` UInt8 COMMENT 'x, TTL', `m, n` Enum8('DEFAULT' = 1) MATERIALIZED f(a, [1, 2]) \
         CODEC(ZSTD(1)) TTL a + 1, `e` UInt8 EPHEMERAL, `l` UInt8 ALIAS a, INDEX i l TYPE minmax GRANULARITY 1, \
         CONSTRAINT c CHECK a > 0) ENGINE = ReplicatedSummingMergeTree('/p', 'r', a) ORDER BY a TTL a + 1 \
         SETTINGS index_granularity = 8192 COMMENT 'c'",
    )
    .unwrap();
    assert_eq!(twin.columns, ["`a`", "`m, n`"]);
    assert_eq!(
        twin.definition,
        "(`a` UInt8, `m, n` Enum8('DEFAULT' = 1) CODEC(ZSTD(1)), `l` UInt8 ALIAS a, INDEX i l TYPE minmax GRANULARITY 1) \
         ENGINE = MergeTree ORDER BY a SETTINGS index_granularity = 8192"
    );
}
