//! TODO

use anyhow::Result;
use clap::Subcommand;

use super::arguments::Source;

#[derive(Subcommand)]
pub enum CheckCommand {}

pub async fn run(command: CheckCommand, _source: Source) -> Result<u8> {
    match command {}
}
