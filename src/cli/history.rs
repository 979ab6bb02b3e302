//! TODO

use anyhow::Result;
use clap::Subcommand;

use super::arguments::Source;

#[derive(Subcommand)]
pub enum HistoryCommand {}

pub async fn run(command: HistoryCommand, _source: Source) -> Result<u8> {
    match command {}
}
