//! A task as the executor sees it: a straight line of steps, once the decisions are made.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::plans::explanation::ShardExplanation;
use crate::plans::mark::{self, Role};
use crate::plans::step::{Action, Step, flattened, give_ids};
use crate::plans::task::{Stage, Task};

/// The ids of the decisions and clean-ups that a person has accepted.
pub type Accepted = BTreeSet<String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    #[serde(flatten)]
    pub task: Task,
    pub database: Option<String>,

    pub diagnosis: Vec<String>,
}

/// A step that runs.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    /// Its place among all the task's steps, nested ones included. The journal knows it by this.
    pub number: usize,
    pub step: &'a Step,
    /// It is part of a clean-up that nobody has accepted yet.
    pub is_offer: bool,
}

impl Job {
    /// `stamp` goes into the mark of a task that has none yet.
    pub fn of(entry: &ShardExplanation, stamp: i64) -> Self {
        let mut task = entry.task();
        if let Some(home) = &task.home {
            mark::guard(&task.key, &task.title, home, stamp, &mut task.steps);
            give_ids(&task.key, &mut task.steps);
        }
        Self { task, database: entry.database.clone(), diagnosis: entry.diagnosis.clone() }
    }

    pub fn title(&self) -> String {
        self.task.title.clone()
    }

    pub fn items(&self, accepted: &Accepted) -> Vec<Item<'_>> {
        let mut line = Line { accepted, items: Vec::new(), next_number: 0, lacks_proof: false };
        line.extend(&self.task.steps, false);
        line.items
    }

    /// Whether it would do more than set and remove its own mark.
    pub fn changes_something(&self, accepted: &Accepted) -> bool {
        let items = self.items(accepted);
        let count = |role| items.iter().filter(|item| mark::role(item.step) == Some(role)).count();
        items.iter().any(Item::changes_subject) || count(Role::Release) > count(Role::Take)
    }

    /// The decisions that are not accepted, but for those inside another such.
    pub fn open_decisions(&self, accepted: &Accepted) -> Vec<&Step> {
        fn open<'a>(steps: &'a [Step], accepted: &Accepted) -> Vec<&'a Step> {
            let of_step = |step: &'a Step| match &step.action {
                Action::Confirm { then, .. } if accepted.contains(&step.id) => open(then, accepted),
                Action::Confirm { .. } => vec![step],
                _ => Vec::new(),
            };
            steps.iter().flat_map(of_step).collect()
        }
        open(&self.task.steps, accepted)
    }

    /// Every decision and clean-up.
    pub fn questions(&self) -> impl Iterator<Item = &Step> {
        flattened(&self.task.steps).into_iter().filter(|step| step.if_accepted().is_some())
    }

    /// The servers that its steps name.
    pub fn nodes(&self, accepted: &Accepted) -> BTreeSet<&str> {
        self.items(accepted).iter().filter_map(Item::node).collect()
    }

    /// A database needs its tables, and a server whatever is mended on the servers that its steps name.
    pub fn depends_on(&self, earlier: &Self, accepted: &Accepted) -> bool {
        match self.task.stage {
            stage if stage <= earlier.task.stage => false,
            Stage::Database if self.database.is_some() => self.database == earlier.database,
            _ => !self.nodes(accepted).is_disjoint(&earlier.nodes(accepted)),
        }
    }
}

impl<'a> Item<'a> {
    pub fn node(&self) -> Option<&'a str> {
        match &self.step.action {
            Action::Sql { node, .. }
            | Action::Require { node, .. }
            | Action::Wait { node, .. }
            | Action::Prove { node, .. } => Some(node),
            _ => None,
        }
    }

    pub fn sql(&self) -> Option<&'a str> {
        if let Action::Sql { sql, .. } = &self.step.action { Some(sql) } else { None }
    }

    pub fn changes_subject(&self) -> bool {
        matches!(self.step.action, Action::Sql { .. } | Action::Znode { .. })
            && mark::role(self.step).is_none()
    }
}

struct Line<'a, 'b> {
    accepted: &'b Accepted,
    items: Vec<Item<'a>>,
    next_number: usize,
    /// A proof that the next clean-up may rest on lies inside a decision that was skipped.
    lacks_proof: bool,
}

impl<'a> Line<'a, '_> {
    fn extend(&mut self, steps: &'a [Step], is_offer: bool) {
        for step in steps {
            let (number, is_accepted) = (self.next_number, self.accepted.contains(&step.id));
            self.next_number += 1;
            match &step.action {
                Action::Manual => {}
                Action::Confirm { then, .. } if is_accepted => self.extend(then, is_offer),
                Action::Confirm { then, .. } => self.skip(then),
                Action::CleanUp { then } if self.lacks_proof => self.skip(then),
                Action::CleanUp { then } => self.extend(then, !is_accepted),
                _ => self.items.push(Item { number, step, is_offer }),
            }
        }
    }

    fn skip(&mut self, steps: &[Step]) {
        let skipped = flattened(steps);
        self.next_number += skipped.len();
        let is_proof = |step: &&Step| matches!(step.action, Action::Prove { .. });
        let after_own_clean_up =
            skipped.rsplit(|step| matches!(step.action, Action::CleanUp { .. })).next().unwrap_or_default();
        self.lacks_proof |= after_own_clean_up.iter().any(is_proof);
    }
}
