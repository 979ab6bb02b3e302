//! Takes the strings and numbers out of definitions, but for those that a plan needs to create something again.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::base::parse::{definition, engine};
use crate::base::text::literal;
use crate::plans::explanation::Explanation;
use crate::plans::step::{Action, Step, flattened, give_ids};

/// A number follows, the same for the same value: plans compare the replicas' definitions.
const MARK: &str = "<left out ";
/// What plans look for in a definition, inside a string too.
const SIGNS: [&str; 4] = [" TTL ", "disk(", "[HIDDEN]", "{"];

#[derive(Default)]
pub struct DefinitionFilter {
    /// The literals in the plans' statements.
    planned: HashSet<String>,
    numbers: HashMap<String, usize>,
    /// The arguments that say where a table's or a database's znodes are. Their macros are needed.
    pub places: BTreeSet<String>,
    /// Whether a definition has kept a string for a plan's sake.
    pub has_kept_text: bool,
}

impl DefinitionFilter {
    pub fn new(plans: &[Explanation]) -> Self {
        let steps = plans.iter().flat_map(|plan| &plan.shards).flat_map(|entry| flattened(&entry.steps));
        let mut planned = HashSet::new();
        for step in steps {
            if let Action::Sql { sql, .. } = &step.action
                && sql.starts_with("CREATE ")
            {
                planned.extend(definition::literals(sql).into_iter().map(|range| sql[range].to_owned()));
            }
        }
        Self { planned, ..Self::default() }
    }

    /// The same number for the same value, and nothing else of it.
    pub fn number_of(&mut self, value: &str) -> usize {
        let next = self.numbers.len() + 1;
        *self.numbers.entry(value.to_owned()).or_insert(next)
    }

    pub fn stand_in(&mut self, value: &str) -> String {
        format!("{MARK}{}>", self.number_of(value))
    }

    /// `text` is `statement`, or its engine's clause.
    pub fn filter(&mut self, text: &str, statement: &str) -> String {
        let clause = definition::engine_clause(statement).unwrap_or_default();
        let mut places = engine::names(clause);
        places.truncate(match clause.split('(').next().unwrap_or_default() {
            "Distributed" | "Replicated" => 3,
            name if name.starts_with("Replicated") => 2,
            _ => 0,
        });
        let may_hold_secret = definition::may_hold_secret("MergeTree", statement);
        let (mut filtered, mut copied_to) = (String::new(), 0);
        for range in definition::literals(text) {
            let value = &text[range.clone()];
            if places.iter().any(|place| literal(place) == value) {
                continue;
            } else if !may_hold_secret && self.planned.contains(value) {
                self.has_kept_text |= value.starts_with('\'');
                continue;
            }
            filtered += &text[copied_to..range.start];
            filtered += &self.masked(value);
            copied_to = range.end;
        }
        self.places.extend(places);
        filtered + &text[copied_to..]
    }

    fn masked(&mut self, value: &str) -> String {
        if value == "''" {
            return value.to_owned();
        }
        let mut masked = self.stand_in(value);
        masked.extend(SIGNS.into_iter().filter(|sign| value.contains(sign)));
        // A definition that may hold a secret must still look so.
        if value.split_once("://").is_some_and(|(_, url)| url.contains(['@', '='])) {
            masked += "://@";
        }
        if value.starts_with('\'') { format!("'{masked}'") } else { masked }
    }
}

/// A statement made from a filtered definition would create something else, so no plan with one is shown.
pub fn withhold_altered_plans(explanation: &mut Explanation) {
    for entry in &mut explanation.shards {
        let is_altered = |step: &Step| step.commands().iter().any(|(_, command)| command.contains(MARK));
        if flattened(&entry.steps).into_iter().any(is_altered) {
            let advice = "The plan needs a definition that the bundle leaves out. Run `replwatch explain` on the cluster.";
            entry.steps = vec![Step::new(advice, Action::Manual)];
            give_ids(&entry.key, &mut entry.steps);
        }
    }
}
