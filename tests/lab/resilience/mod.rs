//! The daemon harms nothing, leaks nothing, and outlasts whatever its peers and clients do.

pub mod clocks;
mod faults;
mod harmless;
mod http_limits;
mod limits;
