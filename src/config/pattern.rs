//! Wildcards for hosts and tables: `*` is any text and `?` any one character.

use std::fmt;

use wildmatch::WildMatch;

#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    text: String,
    matcher: WildMatch,
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        Self { text: text.to_owned(), matcher: WildMatch::new(text) }
    }

    pub fn matches(&self, candidate: &str) -> bool {
        self.matcher.matches(candidate)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    fn is_literal(&self) -> bool {
        !self.text.contains(['*', '?'])
    }

    fn matches_everything(&self) -> bool {
        !self.text.is_empty() && self.text.chars().all(|c| c == '*')
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct TablePattern {
    pub database: Pattern,
    pub table: Pattern,
    as_typed: String,
}

impl TablePattern {
    /// `db.table`, split at the first dot, or `db` for all its tables.
    pub fn new(text: &str) -> Self {
        let (database, table) = text.split_once('.').unwrap_or((text, "*"));
        Self { database: Pattern::new(database), table: Pattern::new(table), as_typed: text.to_owned() }
    }

    pub fn matches(&self, database: &str, table: &str) -> bool {
        self.database.matches(database) && self.table.matches(table)
    }
}

impl fmt::Display for TablePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.as_typed)
    }
}

/// An empty `include` means every table, and `exclude` wins.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableFilter {
    pub include: Vec<TablePattern>,
    pub exclude: Vec<TablePattern>,
}

impl TableFilter {
    pub fn allows(&self, database: &str, table: &str) -> bool {
        let matches = |pattern: &TablePattern| pattern.matches(database, table);
        (self.include.is_empty() || self.include.iter().any(matches)) && !self.exclude.iter().any(matches)
    }

    /// Whether some table of this database may be allowed.
    pub fn allows_database(&self, database: &str) -> bool {
        let names_it = |pattern: &TablePattern| pattern.database.matches(database);
        (self.include.is_empty() || self.include.iter().any(names_it))
            && !self.exclude.iter().any(|pattern| names_it(pattern) && pattern.table.matches_everything())
    }

    /// The only databases that can hold an allowed table, when `include` spells them all out.
    pub fn literal_databases(&self) -> Option<Vec<String>> {
        if self.include.is_empty() || !self.include.iter().all(|pattern| pattern.database.is_literal()) {
            return None;
        }
        let mut names: Vec<_> = self.include.iter().map(|pattern| pattern.database.text.clone()).collect();
        names.sort();
        names.dedup();
        Some(names)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filter(include: &[&str], exclude: &[&str]) -> TableFilter {
        let patterns = |texts: &[&str]| texts.iter().copied().map(TablePattern::new).collect();
        TableFilter { include: patterns(include), exclude: patterns(exclude) }
    }

    #[test]
    fn a_table_pattern_prints_as_typed() {
        for text in ["shop", "shop.*", "shop.a.b"] {
            assert_eq!(TablePattern::new(text).to_string(), text);
        }
    }

    #[test]
    fn exclude_wins_over_include() {
        let filter = filter(&["shop", "logs.day_?"], &["*.tmp_*"]);
        assert!(filter.allows("shop", "orders"));
        assert!(filter.allows("shop", ".inner_id.1"));
        assert!(filter.allows("logs", "day_1"));
        assert!(!filter.allows("logs", "day_10"));
        assert!(!filter.allows("shop", "tmp_orders"));
        assert!(!filter.allows("shopping", "orders"));
    }

    #[test]
    fn a_database_is_ruled_out_only_when_all_its_tables_are() {
        let excluding = filter(&[], &["scratch", "shop.tmp_*"]);
        assert!(excluding.allows_database("shop"));
        assert!(!excluding.allows_database("scratch"));
        assert!(!filter(&["shop.orders"], &[]).allows_database("logs"));
    }

    #[test]
    fn databases_are_listed_only_when_all_are_literal() {
        assert_eq!(filter(&["b.x*", "a", "b.y"], &[]).literal_databases().unwrap(), ["a", "b"]);
        assert_eq!(filter(&["a", "b*"], &[]).literal_databases(), None);
        assert_eq!(filter(&[], &["a"]).literal_databases(), None);
    }
}
