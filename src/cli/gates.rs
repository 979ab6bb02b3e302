//! TODO

use anyhow::Result;
use clap::Subcommand;

use super::arguments::Source;

#[derive(Subcommand)]
pub enum GateCommand {}

pub async fn run(command: GateCommand, _source: Source) -> Result<u8> {
    match command {}
}
