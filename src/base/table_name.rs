//! `DB.TABLE` as people type it and replwatch prints it. A name with a dot in its database goes in backticks, as in SQL.

use super::raw_bytes::char_of;

pub fn parse(text: &str) -> Result<(String, String), String> {
    let parts = || {
        let (database, rest) =
            quoted(text).or_else(|| text.find('.').map(|dot| (text[..dot].to_owned(), &text[dot..])))?;
        let rest = rest.strip_prefix('.')?;
        let table = quoted(rest)
            .filter(|(_, after)| after.is_empty())
            .map_or_else(|| rest.to_owned(), |(table, _)| table);
        Some((database, table)).filter(|(database, table)| !database.is_empty() && !table.is_empty())
    };
    parts().ok_or_else(|| "expected a database and a table, such as shop.orders".to_owned())
}

/// The printed name with which a title such as "d.t, shard 2" begins.
pub fn leading(title: &str) -> Option<(String, String)> {
    fn word(text: &str) -> Option<(String, &str)> {
        let end = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
        if end == 0 { quoted(text) } else { Some((text[..end].to_owned(), &text[end..])) }
    }
    let (database, rest) = word(title)?;
    Some((database, word(rest.strip_prefix('.')?)?.0))
}

/// A leading name in backticks, and what follows it.
fn quoted(text: &str) -> Option<(String, &str)> {
    let (mut name, mut chars) = (String::new(), text.strip_prefix('`')?.chars());
    loop {
        match chars.next()? {
            '`' => return Some((name, chars.as_str())),
            '\\' => name.push(match chars.next()? {
                'x' => char_of(u8::from_str_radix(&chars.by_ref().take(2).collect::<String>(), 16).ok()?),
                c => c,
            }),
            c => name.push(c),
        }
    }
}

#[test]
fn printed_names_are_read_back() {
    for (database, table) in [("d", "t"), ("a.b", "c.d"), ("d", "it's `x`\\\n"), ("d", "<script>")] {
        assert_eq!(parse(&super::text::table_name(database, table)), Ok((database.into(), table.into())));
    }
    assert_eq!(parse("d..inner.t"), Ok(("d".into(), ".inner.t".into())));
    assert_eq!(parse(r"d.`t\xFF`"), Ok(("d".into(), format!("t{}", char_of(0xFF)))));
    assert!(parse("t").is_err() && parse("d.").is_err());
}

#[test]
fn a_title_begins_with_its_name() {
    for (database, table) in [("d", "t"), ("a.b", "c, d"), ("é", "`")] {
        let title = format!("{}, shard 2", super::text::table_name(database, table));
        assert_eq!(leading(&title), Some((database.into(), table.into())));
    }
}
