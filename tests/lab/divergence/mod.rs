//! The alerts that compare replicas or need more system tables: each fault, and what only looks like it.

mod servers;
mod tables;
