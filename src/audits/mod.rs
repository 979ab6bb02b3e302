//! Collectors that join several sources in an order that matters. Their verdicts are pure functions.

pub mod locks;
pub mod objects;
