//! `replwatch repair` on real servers: cause a fault, run the command, and compare the rows.

mod database;
mod diverged;
mod engines;
mod executor;
mod incident;
mod lost;
mod marks;
mod page;
mod proofs;
mod restore;
mod rolled_back;
mod servers;
mod stale_znodes;
