//! The configuration: plain, validated data, with every secret and certificate already read.
//!
//! The file is parsed into a small tree and read key by key rather than through derived `Deserialize`, because
//! serde's errors quote the offending value, which may be a password.

mod endpoint;
mod file;
mod load;
mod look_alikes;
mod node;
mod pattern;
mod read;
mod rule;
mod secret;
mod section;
#[cfg(test)]
mod tests;
mod tls;
mod tree;
mod types;

pub use endpoint::Endpoint;
#[cfg(test)]
pub use load::from_yaml;
pub use load::{from_urls, load};
pub use pattern::{Pattern, TableFilter, TablePattern};
pub use rule::{Overrides, RuleSettings, RuleSpec, Severity, Threshold};
pub use secret::Secret;
pub use tls::{ClientAuth, Identity, Tls, WebTls};
pub use types::{
    Alertmanager, Alerts, ClickHouse, Cluster, Config, DEFAULT_ENSEMBLE, Discovery, Ensemble, Hdfs, HttpAuth,
    ObjectStore, S3, S3Credentials, StoreKind, Web, ZeroCopy, ZooKeeper,
};
