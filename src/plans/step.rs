//! One step of a plan.
//!
//! A script may run each step's `sql`, `wait_until` and `znode` in order and skip the rest, and then loses no row.
//! So whatever needs a person's word lies inside a `Confirm` or a `CleanUp`, where such a script does not look.

use serde::{Deserialize, Serialize};

use super::znode_change::ZnodeChange;
use crate::base::hash::hash;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// A decision keeps its id from plan to plan for as long as the same is at stake.
    pub id: String,
    pub description: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub risk: Option<String>,
    /// It can drop or detach data.
    pub destructive: bool,
    /// If this check fails, a new plan can take over from what the earlier steps have done.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub else_plan_anew: bool,
    #[serde(flatten)]
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Action {
    /// The next steps are safe only if this query returns 1.
    Require {
        node: String,
        #[serde(rename = "wait_until")]
        query: String,
    },
    /// A decision for a person, and the steps that follow from a yes.
    Confirm {
        /// A yes to everything is not enough: the person must name this step.
        needs_id: bool,
        then: Vec<Step>,
    },
    Sql {
        node: String,
        sql: String,
        /// Returns 1 once the statement has had its effect. A statement without one does no harm if it is repeated.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        done_if: Option<String>,
    },
    /// The query will return 1 in time.
    Wait {
        node: String,
        #[serde(rename = "wait_until")]
        query: String,
    },
    /// The query returns 1 if the result holds what the plan recorded.
    Prove {
        node: String,
        #[serde(rename = "wait_until")]
        query: String,
    },
    Znode {
        znode: ZnodeChange,
    },
    /// An offer to remove the plan's copies, which stands only once every proof has passed.
    CleanUp {
        then: Vec<Step>,
    },
    /// Advice, or a task to do by hand.
    Manual,
}

impl Step {
    /// It has no id until `give_ids`.
    pub fn new(description: impl Into<String>, action: Action) -> Self {
        Self {
            id: String::new(),
            description: description.into(),
            risk: None,
            destructive: false,
            else_plan_anew: false,
            action,
        }
    }

    pub(super) fn risk(&mut self, risk: impl Into<String>) -> &mut Self {
        self.risk = Some(risk.into());
        self
    }

    pub(super) fn destructive(&mut self, risk: impl Into<String>) {
        self.risk(risk).destructive = true;
    }

    /// For a statement that must not run twice: `query` returns 1 on the same server once it has run.
    pub(super) fn done_if(&mut self, query: String) -> &mut Self {
        if let Action::Sql { done_if, .. } = &mut self.action {
            *done_if = Some(query);
        }
        self
    }

    /// For a decision that puts no row at stake.
    pub(super) fn needs_no_id(&mut self) -> &mut Self {
        if let Action::Confirm { needs_id, .. } = &mut self.action {
            *needs_id = false;
        }
        self
    }

    /// Whether a script carries it out.
    pub fn is_runnable(&self) -> bool {
        !matches!(self.action, Action::Confirm { .. } | Action::CleanUp { .. } | Action::Manual)
    }

    /// The steps that wait for a person to accept this one. `None` if it asks for nothing.
    pub fn if_accepted(&self) -> Option<&[Step]> {
        match &self.action {
            Action::Confirm { then, .. } | Action::CleanUp { then } => Some(then),
            _ => None,
        }
    }

    /// Each way to carry the step out, as a label and one line to paste.
    pub fn commands(&self) -> Vec<(String, String)> {
        let (label, statement) = match &self.action {
            Action::Sql { node, sql, .. } => (format!("SQL on {node}"), sql),
            Action::Wait { node, query } => (format!("SQL on {node}, until it returns 1"), query),
            Action::Require { node, query } | Action::Prove { node, query } => {
                (format!("SQL on {node}, and go on only if it returns 1"), query)
            }
            Action::Znode { znode } => return znode.commands(),
            Action::Confirm { .. } | Action::CleanUp { .. } | Action::Manual => return Vec::new(),
        };
        vec![(label, format!("{statement};"))]
    }
}

/// Every step in order, each followed by those inside it.
pub fn flattened(steps: &[Step]) -> Vec<&Step> {
    let with_inner =
        |step| std::iter::once(step).chain(flattened(Step::if_accepted(step).unwrap_or_default()));
    steps.iter().flat_map(with_inner).collect()
}

/// `within` is the key of the steps' task.
pub fn give_ids(within: &str, steps: &mut [Step]) {
    for (position, step) in steps.iter_mut().enumerate() {
        let identity = match step.action {
            Action::Confirm { .. } => hash((within, &step.description, &step.risk)),
            _ => hash((within, position)),
        };
        step.id = format!("{:010x}", identity >> 24);
        if let Action::Confirm { then, .. } | Action::CleanUp { then } = &mut step.action {
            give_ids(&step.id, then);
        }
    }
}
