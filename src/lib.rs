//! Watches ClickHouse replication. Data flows one way:
//! sources → collectors → snapshot → view and history → rules → alerts → outputs.
//!
//! The command line is the public interface; this library exports only its entry point.

mod alerts;
mod audits;
mod cli;
mod clock;
mod collectors;
mod config;
mod daemon;
mod doctor;
mod explain;
mod failure;
#[cfg(test)]
mod fixture;
mod hash;
mod history;
mod labels;
mod limits;
mod mutex;
mod outputs;
mod parse;
mod rules;
mod sample;
mod scheduler;
mod snapshot;
mod sources;
mod text;
mod view;
mod watch;
mod web;

pub use cli::main;
