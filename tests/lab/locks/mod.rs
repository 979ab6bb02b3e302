//! The zero-copy lock audit, against ClickHouse and MinIO.
//!
//! A young lock is never stale, so silence alone proves nothing. Each test of a harmless lock therefore
//! plants a stale one last: once that is reported, every other lock has had its `grace` too.

mod audit;
mod churn;
mod faults;
mod layouts;
mod leaving;
mod normal;
mod out_of_sight;
mod tables;
mod workload;
