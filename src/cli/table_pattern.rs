//! `PATTERN` as an argument: a table's name as `explain` takes it, or a pattern as in the configuration.

use std::fmt;

use crate::base::{table_name, text};
use crate::config::TablePattern;
use crate::model::view::Table;

#[derive(Clone, Debug, PartialEq)]
pub enum Selection {
    /// Its database and name.
    One((String, String)),
    Matching(Box<TablePattern>),
}

/// In backticks, `*` and `?` stand for themselves.
pub fn parse(text: &str) -> Result<Selection, String> {
    let has_wildcard = text.contains(['*', '?']) && !text.contains('`');
    if has_wildcard || !(text.is_empty() || text.contains(['.', '`'])) {
        Ok(Selection::Matching(Box::new(TablePattern::new(text))))
    } else {
        table_name::parse(text).map(Selection::One)
    }
}

impl Selection {
    pub fn has(&self, table: &Table<'_>) -> bool {
        match self {
            Self::One((database, name)) => table.database == database && table.name == name,
            Self::Matching(pattern) => {
                [table.name, table.shown_name()].iter().any(|name| pattern.matches(table.database, name))
            }
        }
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::One((database, name)) => f.write_str(&text::table_name(database, name)),
            Self::Matching(pattern) => pattern.fmt(f),
        }
    }
}

#[test]
fn names_and_patterns_are_told_apart() {
    for pattern in ["shop", "shop.*", "*.day_?"] {
        assert_eq!(parse(pattern), Ok(Selection::Matching(Box::new(TablePattern::new(pattern)))));
    }
    assert_eq!(parse("d.t"), Ok(Selection::One(("d".into(), "t".into()))));
    assert_eq!(parse("d.`t*`"), Ok(Selection::One(("d".into(), "t*".into()))));
    assert!(parse("").is_err() && parse("d.").is_err());
}
