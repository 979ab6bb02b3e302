//! What a task has left on the servers so far: its copies, and what it has stopped.

use serde::Serialize;

use super::job::Item;
use crate::base::text::one_line;
use crate::model::evidence::RESCUE_DATABASE;

#[derive(Debug, PartialEq, Serialize)]
pub struct Statement {
    pub node: String,
    pub description: String,
    pub sql: String,
}

impl Statement {
    fn of(item: &Item<'_>) -> Option<Self> {
        let (node, sql) = (item.node()?.to_owned(), item.sql()?.to_owned());
        Some(Self { node, description: item.step.description.clone(), sql })
    }

    pub fn line(&self) -> String {
        format!("on {}: {}", self.node, one_line(&self.sql, 400))
    }
}

pub fn is_freeze(sql: &str) -> bool {
    sql.starts_with("ALTER TABLE ") && sql.contains(" FREEZE ")
}

/// The statements among `begun` that make a copy.
pub fn copies(begun: &[Item<'_>]) -> Vec<Statement> {
    let is_copy = |sql: &str| {
        is_freeze(sql) || (sql.starts_with("CREATE ") && sql.contains(&format!(" {RESCUE_DATABASE}.")))
    };
    let copying = begun.iter().filter(|item| item.changes_subject() && item.sql().is_some_and(is_copy));
    copying.filter_map(Statement::of).collect()
}

/// The statements among `left` that undo one that has begun.
pub fn restarts(begun: &[Item<'_>], left: &[Item<'_>]) -> Vec<Statement> {
    let mut restarts = Vec::new();
    for (place, item) in left.iter().enumerate() {
        let undoes = |earlier: &Item<'_>| {
            earlier.number < item.number
                && earlier.node() == item.node()
                && earlier.sql().zip(item.sql()).is_some_and(|(stop, start)| is_undone_by(stop, start))
        };
        // It belongs to the nearest stop before it.
        let is_for_a_later_stop = left[..place]
            .iter()
            .any(|earlier| undoes(earlier) && begun.iter().all(|begun| begun.number != earlier.number));
        if begun.iter().any(undoes) && !is_for_a_later_stop {
            restarts.extend(Statement::of(item));
        }
    }
    restarts
}

fn is_undone_by(stop: &str, start: &str) -> bool {
    let subject = |sql: &str, verb: &str| Some(sql.strip_prefix(verb)?.trim_end_matches(" SYNC").to_owned());
    let pairs = [("SYSTEM STOP ", "SYSTEM START "), ("DETACH ", "ATTACH ")];
    let is_pair =
        |(off, on): &(&str, &str)| subject(stop, off).is_some() && subject(stop, off) == subject(start, on);
    let setting = |sql: &str| {
        let (table, rest) =
            sql.split_once(" MODIFY SETTING ").or_else(|| sql.split_once(" RESET SETTING "))?;
        Some((table.to_owned(), rest.split([' ', '=', ',']).next()?.to_owned()))
    };
    pairs.iter().any(is_pair) || (setting(stop).is_some() && setting(stop) == setting(start))
}

#[test]
fn each_stop_has_its_start() {
    assert!(is_undone_by("SYSTEM STOP MERGES `d`.`t`", "SYSTEM START MERGES `d`.`t`"));
    assert!(is_undone_by("DETACH TABLE `d`.`t` SYNC", "ATTACH TABLE `d`.`t`"));
    assert!(is_undone_by("ALTER TABLE t MODIFY SETTING a = 0", "ALTER TABLE t RESET SETTING a"));
    assert!(!is_undone_by("SYSTEM STOP MERGES `d`.`t`", "SYSTEM START FETCHES `d`.`t`"));
    assert!(!is_undone_by("SELECT 1", "SELECT 1"));
}
