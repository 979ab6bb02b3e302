//! Watches ClickHouse replication. Data flows one way:
//! sources → collectors → snapshot → diagnosis → rules and alerts, or plans → outputs.
//!
//! The command line is the public interface; this library exports only its entry point.

mod alerts;
mod base;
mod bundle;
mod cli;
mod cluster_report;
mod collect;
mod config;
mod daemon;
mod diagnosis;
mod doctor;
#[cfg(test)]
mod fixture;
mod gates;
mod model;
mod monitor;
mod outputs;
mod plans;
mod record;
mod repair;
mod rules;
#[cfg(test)]
mod scenarios;
mod sources;
mod web;

pub use cli::main;
