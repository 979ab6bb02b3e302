//! The record's events as incidents: each cause with its symptoms. All of it is pure.

pub mod excerpt;
pub mod filter;
pub mod incidents;
pub mod markdown;
pub mod spells;
pub mod text;
pub mod time;
pub mod wording;
