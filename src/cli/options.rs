//! The flags that many commands share.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

#[derive(Args)]
pub struct Source {
    /// The configuration, in YAML or TOML
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// A server to watch without a config file; repeatable [default: http://localhost:8123].
    /// Credentials come from CLICKHOUSE_USER and CLICKHOUSE_PASSWORD
    #[arg(long, global = true, value_name = "URL")]
    pub clickhouse: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum PlanFormat {
    #[default]
    Text,
    Json,
    /// A script for clickhouse-client
    Sql,
}

#[derive(Args)]
pub struct Output {
    /// How the result is written, to stdout
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
}
