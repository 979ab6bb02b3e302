//! Why a task did not reach its end.

#[derive(Clone, Debug, PartialEq)]
pub struct Halt {
    /// A step or a proof failed. Otherwise the task stopped for a person.
    pub is_failure: bool,
    pub reason: String,
}

impl Halt {
    pub fn stop(reason: impl Into<String>) -> Self {
        Self { is_failure: false, reason: reason.into() }
    }

    pub fn failure(reason: impl Into<String>) -> Self {
        Self { is_failure: true, reason: reason.into() }
    }

    pub fn interrupted() -> Self {
        Self::stop("The command was interrupted.")
    }
}
