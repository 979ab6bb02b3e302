//! One step of a plan.
//!
//! A script may run each step's `sql`, `wait_until` and `znode` in order and skip the rest, and then loses no row.
//! So whatever needs a person's decision lies inside a `Confirm`, where such a script does not look.

use serde::Serialize;

use super::znode_change::ZnodeChange;

#[derive(Clone, Debug, Serialize)]
pub struct Step {
    pub description: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub risk: Option<String>,
    /// It can drop or detach data.
    pub destructive: bool,
    #[serde(flatten)]
    pub action: Action,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Action {
    /// The later steps are safe only if this query returns 1.
    Require {
        node: String,
        #[serde(rename = "wait_until")]
        query: String,
    },
    /// A decision for a person, and the steps that follow from a yes.
    Confirm {
        then: Vec<Step>,
    },
    Sql {
        node: String,
        sql: String,
    },
    /// The query will return 1 in time.
    Wait {
        node: String,
        #[serde(rename = "wait_until")]
        query: String,
    },
    Znode {
        znode: ZnodeChange,
    },
    /// Advice, or a task to do by hand.
    Manual,
}

impl Step {
    pub(super) fn risk(&mut self, risk: impl Into<String>) -> &mut Self {
        self.risk = Some(risk.into());
        self
    }

    pub(super) fn destructive(&mut self, risk: impl Into<String>) {
        self.risk(risk).destructive = true;
    }

    /// Whether a script carries it out.
    pub fn is_runnable(&self) -> bool {
        !matches!(self.action, Action::Confirm { .. } | Action::Manual)
    }

    /// The steps that wait for a person to accept this one. `None` if it asks for no decision.
    pub fn if_accepted(&self) -> Option<&[Step]> {
        if let Action::Confirm { then } = &self.action { Some(then) } else { None }
    }

    /// Each way to carry the step out, as a label and one line to paste.
    pub fn commands(&self) -> Vec<(String, String)> {
        let (label, statement) = match &self.action {
            Action::Sql { node, sql } => (format!("SQL on {node}"), sql),
            Action::Wait { node, query } => (format!("SQL on {node}, until it returns 1"), query),
            Action::Require { node, query } => {
                (format!("SQL on {node}, and go on only if it returns 1"), query)
            }
            Action::Znode { znode } => return znode.commands(),
            Action::Confirm { .. } | Action::Manual => return Vec::new(),
        };
        vec![(label, format!("{statement};"))]
    }
}
