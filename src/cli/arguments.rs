//! The command line.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use super::options::{Format, Output, PlanFormat, Source};

/// Watches ClickHouse replication: lost replicas, stuck queues, zero-copy locks and the object store.
#[derive(Parser)]
#[command(
    name = "replwatch",
    version,
    after_help = "Examples:
  replwatch check                                  ClickHouse on localhost, no config file
  replwatch doctor --clickhouse http://ch1:8123    What can be seen, and the grants that are missing
  replwatch run --config replwatch.yaml            The daemon
  replwatch status                                 What a running daemon sees
  replwatch explain shop.orders                    What is wrong, and the safe way out"
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub source: Source,
    /// How logs are written, to stderr
    #[arg(long, global = true, value_enum, default_value_t)]
    pub log_format: Format,
    /// error, warn, info, debug or trace
    #[arg(long, global = true, value_name = "LEVEL", default_value = "info")]
    pub log_level: tracing::Level,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the daemon: metrics, alerts and the status page
    #[command(after_help = "SIGHUP reloads the configuration, and SIGTERM stops.

Examples:
  replwatch run --config replwatch.yaml
  replwatch run --clickhouse http://ch1:8123 --clickhouse http://ch2:8123 --log-format json")]
    Run {
        /// Overrides `listen` in the configuration
        #[arg(long, value_name = "ADDRESS")]
        listen: Option<SocketAddr>,
        /// Keep the record in this folder, in place of `state_dir` in the configuration
        #[arg(long, value_name = "DIR")]
        state_dir: Option<PathBuf>,
    },
    #[command(flatten)]
    Checks(super::check::CheckCommand),
    /// Show what is wrong with a table, a server or the cluster, and one ordered plan. It changes nothing
    #[command(after_help = "Examples:
  replwatch explain
  replwatch explain shop.orders
  replwatch explain 'shop.*' --format sql > plan.sql
  replwatch explain --server ch2:8123
  replwatch explain 'shop.`odd.name`' --cluster prod --shard 2 --format json")]
    Explain {
        /// A table, a database, or a pattern such as 'shop.day_*' [default: everything]
        #[arg(value_name = "PATTERN", value_parser = super::table_pattern::parse)]
        pattern: Option<super::table_pattern::Selection>,
        /// Only what concerns this server: its host:port, or its replica's name
        #[arg(long, value_name = "SERVER")]
        server: Option<String>,
        /// Needed if the configuration has several
        #[arg(long, value_name = "NAME")]
        cluster: Option<String>,
        /// Only this shard of the one table that is named
        #[arg(long, value_name = "N")]
        shard: Option<u32>,
        /// Explain what `replwatch bundle` saved, and read no cluster
        #[arg(long, value_name = "BUNDLE")]
        from: Option<PathBuf>,
        /// How the plan is written, to stdout
        #[arg(long, value_enum, default_value_t)]
        format: PlanFormat,
    },
    /// Carry out the plan of `explain`, or resume the journal's. The only command that writes
    #[command(after_help = "It writes as REPLWATCH_ADMIN_USER, with REPLWATCH_ADMIN_PASSWORD or
REPLWATCH_ADMIN_PASSWORD_FILE, and REPLWATCH_ADMIN_ZOOKEEPER_DIGEST if the znodes have ACLs.

Exits 0 if all is well afterwards, 1 if it stopped for a person, and 2 if a step failed.

Examples:
  replwatch repair
  replwatch repair shop.orders --zookeeper zk1:2181,zk2:2181
  replwatch repair 'shop.*' --yes --accept 3f9a1c07be --journal repair.jsonl")]
    Repair(RepairArguments),
    /// Compare the replicas' data
    #[command(after_help = "Exits 2 if replicas differ, else 3 if that cannot be told, else 0.

Examples:
  replwatch verify
  replwatch verify 'shop.*' --format json
  replwatch verify shop.orders --rows")]
    Verify {
        /// A table, or a pattern such as 'shop.*' [default: every table]
        #[arg(value_name = "PATTERN", value_parser = super::table_pattern::parse)]
        pattern: Option<super::table_pattern::Selection>,
        /// Also read and hash every row, which finds damage on disk. Needs SELECT on the tables
        #[arg(long)]
        rows: bool,
        /// Only this cluster
        #[arg(long, value_name = "NAME")]
        cluster: Option<String>,
        #[command(flatten)]
        output: Output,
    },
    #[command(flatten)]
    Gates(super::gates::GateCommand),
    #[command(flatten)]
    History(super::history::HistoryCommand),
    #[command(flatten)]
    Bundle(super::bundle::BundleCommand),
    /// List every zero-copy lock that no active part explains, with its verdict
    #[command(after_help = "Exits 3 if something could not be seen, else 1 if a lock is stale.

Examples:
  replwatch locks
  replwatch locks shop.orders --format json")]
    Locks {
        #[arg(value_name = "DB.TABLE", value_parser = crate::base::table_name::parse)]
        table: Option<(String, String)>,
        /// Only this cluster
        #[arg(long, value_name = "NAME")]
        cluster: Option<String>,
        #[command(flatten)]
        output: Output,
    },
    /// Try every connection and grant, and print what cannot be seen, with the fix
    #[command(after_help = "Exits 3 if a check failed.

Examples:
  CLICKHOUSE_USER=replwatch CLICKHOUSE_PASSWORD=... replwatch doctor --clickhouse https://ch1:8443")]
    Doctor {
        #[command(flatten)]
        output: Output,
    },
    /// Work with the configuration
    #[command(subcommand, after_help = "Examples:\n  replwatch config check --config replwatch.yaml")]
    Config(ConfigCommand),
    /// Print the Prometheus rule file
    #[command(after_help = "Examples:\n  replwatch rules --config replwatch.yaml > replwatch.rules.yml")]
    Rules,
    /// Print a shell's completion script
    #[command(after_help = "Examples:\n  replwatch completions bash > /etc/bash_completion.d/replwatch")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct RepairArguments {
    /// A table, a database, or a pattern such as 'shop.day_*' [default: everything]
    #[arg(value_name = "PATTERN", value_parser = super::table_pattern::parse)]
    pub pattern: Option<super::table_pattern::Selection>,
    /// Only what concerns this server: its host:port, or its replica's name
    #[arg(long, value_name = "SERVER")]
    pub server: Option<String>,
    /// Needed if the configuration has several
    #[arg(long, value_name = "NAME")]
    pub cluster: Option<String>,
    /// Only this shard of the one table that is named
    #[arg(long, value_name = "N")]
    pub shard: Option<u32>,
    /// Ask nothing. This accepts no step that can give rows up
    #[arg(long)]
    pub yes: bool,
    /// Accept the decision with this id, which the plan shows; repeatable
    #[arg(long, value_name = "ID")]
    pub accept: Vec<String>,
    /// Where each step is recorded [default: a file in $XDG_STATE_HOME/replwatch]
    #[arg(long, value_name = "FILE")]
    pub journal: Option<PathBuf>,
    /// Give up the journal's unfinished plan. Its copies are kept
    #[arg(long)]
    pub abandon: bool,
    /// Where to change znodes, as host:port,host:port[/chroot] [default: zookeeper.hosts]
    #[arg(long, value_name = "HOSTS")]
    pub zookeeper: Option<String>,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Subcommand)]
pub enum ConfigCommand {
    /// Validate the configuration without connecting
    #[command(after_help = "Examples:\n  replwatch config check --config replwatch.yaml")]
    Check,
}
