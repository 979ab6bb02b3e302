//! A `CREATE` statement, as a server prints it.

use std::ops::Range;

use super::engine::{Token, located, outermost};

/// Engines whose arguments name nothing outside the cluster, and streams, whose secrets are settings.
const PLAIN_ENGINES: [&str; 18] = [
    "Buffer",
    "Dictionary",
    "Distributed",
    "EmbeddedRocksDB",
    "FileLog",
    "GenerateRandom",
    "Join",
    "Kafka",
    "KeeperMap",
    "Log",
    "MaterializedView",
    "Memory",
    "Merge",
    "Null",
    "Set",
    "StripeLog",
    "TinyLog",
    "View",
];
/// Functions, engines and dictionary sources that take credentials, by how their names start.
const CALLS_WITH_SECRETS: &str = "aes_ arrowflight azure cassandra cosn credentials decrypt deltalake encrypt \
    executable gcs hdfs header hmac hudi iceberg jdbc mongodb mysql odbc oss postgresql redis remote s3 trydecrypt";
const NAMES_OF_SECRETS: [&str; 7] =
    ["password", "secret", "token", "access_key", "api_key", "credential", "connection_string"];

/// Servers hide most secrets, but not every version does, nor for every user.
pub fn may_hold_secret(engine: &str, statement: &str) -> bool {
    let tokens: Vec<Token> = located(statement).into_iter().map(|(_, token)| token).collect();
    let takes_secrets = |call: &str| {
        matches!(call, "disk" | "url" | "urlcluster")
            || CALLS_WITH_SECRETS.split_whitespace().any(|start| call.starts_with(start))
    };
    let starts_secret = |index: usize| match &tokens[index..] {
        [Token::Word(call), Token::Symbol('('), ..] => takes_secrets(&call.to_lowercase()),
        [Token::Word(name), Token::Text(value), ..]
        | [Token::Word(name), Token::Symbol('='), Token::Text(value), ..] => {
            !value.is_empty() && NAMES_OF_SECRETS.iter().any(|secret| name.to_lowercase().contains(secret))
        }
        [Token::Text(text), ..] => text.split_once("://").is_some_and(|(_, url)| url.contains(['@', '='])),
        _ => false,
    };
    let is_plain = engine.ends_with("MergeTree") || PLAIN_ENGINES.contains(&engine);
    !is_plain || statement.contains("[HIDDEN]") || (0..tokens.len()).any(starts_secret)
}

/// Where its strings, with their quotes, and its numbers are. In `disk(...)`, a bare word may be a value too.
pub fn literals(statement: &str) -> Vec<Range<usize>> {
    let (tokens, mut found, mut is_past_disk) = (located(statement), Vec::new(), false);
    for (index, (start, token)) in tokens.iter().enumerate() {
        let before = index.checked_sub(1).map(|index| &tokens[index].1);
        is_past_disk |=
            *token == Token::Symbol('(') && matches!(before, Some(Token::Word(call)) if call == "disk");
        let is_literal = match token {
            Token::Symbol(_) => false,
            _ if is_past_disk && before == Some(&Token::Symbol('=')) => true,
            Token::Text(_) => statement[*start..].starts_with('\''),
            Token::Word(word) => word.trim_start_matches('-').starts_with(|c: char| c.is_ascii_digit()),
        };
        if is_literal {
            let next = tokens.get(index + 1).map_or(statement.len(), |(next, _)| *next);
            found.push(*start..start + statement[*start..next].trim_end().len());
        }
    }
    found
}

/// All that may be a database and a table. Without a database, a name is taken to be in `home`.
pub fn possible_names(statement: &str, home: &str) -> Vec<(String, String)> {
    let tokens: Vec<Token> = located(statement).into_iter().map(|(_, token)| token).collect();
    let mut names = Vec::new();
    let mut add = |database: &str, table: &str| names.push((database.to_owned(), table.to_owned()));
    let after = |keyword: &str| {
        tokens.windows(2).find_map(|pair| match pair {
            [Token::Word(word), Token::Text(value)] if word == keyword => Some(value.as_str()),
            _ => None,
        })
    };
    // A dictionary's source.
    if let Some(table) = after("TABLE").filter(|_| statement.starts_with("CREATE DICTIONARY")) {
        add(after("DB").unwrap_or(home), table);
    }
    for index in 0..tokens.len() {
        match &tokens[index..] {
            [Token::Text(database), Token::Word(dot), Token::Text(table), ..] if dot == "." => {
                add(database, table)
            }
            [Token::Text(database), Token::Word(table), ..] if table.starts_with('.') => {
                add(database, &table[1..])
            }
            [Token::Word(database), Token::Text(table), ..] if database.ends_with('.') => {
                add(database.trim_end_matches('.'), table);
            }
            [Token::Word(name) | Token::Text(name), ..] => {
                let mut parts = name.split('.');
                parts.next().zip(parts.next()).into_iter().for_each(|(database, table)| add(database, table));
            }
            _ => {}
        }
    }
    names
}

/// The byte at which the object's name ends.
fn end_of_name(statement: &str) -> Option<usize> {
    let kinds = ["CREATE TABLE ", "CREATE VIEW ", "CREATE MATERIALIZED VIEW ", "CREATE DICTIONARY "];
    let start = kinds.iter().find(|kind| statement.starts_with(**kind))?.len();
    let (mut is_quoted, mut is_escaped) = (false, false);
    let length = statement[start..].find(|c: char| {
        is_quoted ^= c == '`' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        c == ' ' && !is_quoted
    })?;
    Some(start + length)
}

/// Takes out the UUIDs that a user's profile may have the server print.
pub fn without_uuids(statement: &str) -> String {
    let mut statement = statement.to_owned();
    let Some(end) = end_of_name(&statement) else { return statement };
    for clause in [" UUID '", " TO INNER UUID '"] {
        let head = statement[end..].split(" (").next().unwrap_or_default();
        let found = head.find(clause).filter(|&at| at == 0 || clause.contains("INNER"));
        let start = found.map(|at| end + at);
        let length = start.and_then(|start| statement[start + clause.len()..].find('\''));
        if let Some((start, length)) = start.zip(length) {
            statement.replace_range(start..=start + clause.len() + length, "");
        }
    }
    statement
}

/// `inner` is the UUID of a materialized view's inner table.
pub fn with_uuids(statement: &str, own: &str, inner: Option<&str>) -> Option<String> {
    let (head, rest) = statement.split_at(end_of_name(statement)?);
    let Some(inner) = inner else { return Some(format!("{head} UUID '{own}'{rest}")) };
    // It follows any REFRESH clause, and so comes just before the columns.
    let (refresh, rest) = rest.split_at(rest.find(" (")?);
    Some(format!("{head} UUID '{own}'{refresh} TO INNER UUID '{inner}'{rest}"))
}

/// What follows `REFRESH` in a materialized view's statement, up to its columns.
pub fn refresh_clause(statement: &str) -> Option<&str> {
    statement[end_of_name(statement)?..].strip_prefix(" REFRESH ")?.split(" (").next()
}

/// From the engine's name on.
pub fn engine_clause(statement: &str) -> Option<&str> {
    statement.get(start_of_engine(statement)?..)
}

fn start_of_engine(statement: &str) -> Option<usize> {
    outermost(statement).windows(3).find_map(|tokens| match tokens {
        [(_, Token::Word(word)), (_, Token::Symbol('=')), (at, _)] if word == "ENGINE" => Some(*at),
        _ => None,
    })
}

/// Puts the SQL `value` in place of one of the engine's leading string arguments.
pub fn with_argument(statement: &str, index: usize, value: &str) -> Option<String> {
    let Range { start, end } = argument(statement, index)?;
    Some(format!("{}{value}{}", &statement[..start], &statement[end..]))
}

fn argument(statement: &str, index: usize) -> Option<Range<usize>> {
    let engine = start_of_engine(statement)?;
    match located(&statement[engine..]).get(2 + 2 * index..)? {
        [(start, Token::Text(_)), (end, Token::Symbol(',' | ')')), ..] => Some(engine + start..engine + end),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_found_whether_or_not_the_server_hides_them() {
        for (engine, text) in [
            ("Dictionary", "SOURCE(CLICKHOUSE(USER 'u' PASSWORD '[HIDDEN]'))"),
            ("Dictionary", "SOURCE(CLICKHOUSE(USER 'u' PASSWORD 'p'))"),
            ("Dictionary", "SOURCE(HTTP(URL 'https://u:p@host/a' FORMAT 'TSV'))"),
            ("Kafka", "ENGINE = Kafka SETTINGS kafka_sasl_password = 'p'"),
            ("MergeTree", "SETTINGS disk = disk(type = s3)"),
            ("View", "AS SELECT * FROM remoteSecure('host', 'd', 't', 'u', 'p')"),
            ("MySQL", "ENGINE = MySQL(named)"),
        ] {
            assert!(may_hold_secret(engine, text), "{text}");
        }
        let harmless = "CREATE TABLE d.t (`password` String DEFAULT 'x', `url` String) SETTINGS disk = 's3'";
        assert!(!may_hold_secret("ReplicatedMergeTree", harmless));
    }

    #[test]
    fn names_are_found_however_they_are_quoted() {
        let found = possible_names("SELECT dictGet('d.e', 'x', d.t.a) FROM `a b`.u, d.`c.d`, `x y`.`z`", "d");
        for (database, table) in [("d", "e"), ("d", "t"), ("a b", "u"), ("d", "c.d"), ("x y", "z")] {
            assert!(found.contains(&(database.to_owned(), table.to_owned())), "{database} {table}");
        }
        let source = possible_names("CREATE DICTIONARY d.e (`a` UInt8) SOURCE(CLICKHOUSE(TABLE 't'))", "d");
        assert!(source.contains(&("d".to_owned(), "t".to_owned())));
    }

    #[test]
    fn uuids_go_in_and_out_past_any_name() {
        let view = r"CREATE MATERIALIZED VIEW d.`a \` (b` REFRESH EVERY 1 DAY APPEND (`a` UUID) AS SELECT 1";
        let spliced = with_uuids(view, "u1", Some("u2")).unwrap();
        assert!(spliced.contains("(b` UUID 'u1' REFRESH EVERY 1 DAY APPEND TO INNER UUID 'u2' (`a`"));
        assert_eq!(without_uuids(&spliced), view);
        assert_eq!(refresh_clause(view), Some("EVERY 1 DAY APPEND"));
    }

    #[test]
    fn an_argument_is_replaced_and_nothing_else() {
        let table = |name: &str| {
            format!("CREATE TABLE d.t (`a` String DEFAULT 'r1') ENGINE = ReplicatedMergeTree('/r1', {name})")
        };
        assert_eq!(with_argument(&table("'r1'"), 1, "'r2'"), Some(table("'r2'")));
        assert_eq!(with_argument(&table("'r1'"), 2, "'r2'"), None);
    }
}
