//! Parsers for the text that ClickHouse and ZooKeeper produce. They depend on nothing else in the crate,
//! so that the fuzzer can include them as they are.

pub mod columns;
pub mod definition;
pub mod engine;
pub mod error_text;
pub mod four_letter;
pub mod lock_path;
pub mod log_entry;
pub mod part_name;

#[cfg(test)]
mod properties;
