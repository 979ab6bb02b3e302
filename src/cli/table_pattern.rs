//! `PATTERN` as an argument: a table's name as `explain` takes it, or a pattern as in the configuration.

use crate::base::table_name;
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
            Self::Matching(pattern) => pattern.matches(table.database, table.name),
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
