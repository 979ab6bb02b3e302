//! Why a task did not reach its end.

#[derive(Clone, Debug, PartialEq)]
pub struct Halt {
    /// A step or a proof failed. Otherwise the task stopped for a person.
    pub is_failure: bool,
    /// The cluster has moved on, and a new plan can take over.
    pub calls_for_new_plan: bool,
    pub reason: String,
}

impl Halt {
    pub fn stop(reason: impl Into<String>) -> Self {
        Self { is_failure: false, calls_for_new_plan: false, reason: reason.into() }
    }

    pub fn failure(reason: impl Into<String>) -> Self {
        Self { is_failure: true, calls_for_new_plan: false, reason: reason.into() }
    }

    pub fn interrupted() -> Self {
        Self::stop("The command was interrupted.")
    }
}
