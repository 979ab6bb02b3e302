//! The configuration: plain, validated data, with every secret and certificate already read.
//!
//! `load` reads the file, `syntax` decodes it into the derived types of `schema`, and their `validate` gives the
//! public types. No error quotes a value, because a password can land under any key.

mod endpoint;
mod file;
mod identity;
mod load;
mod mistake;
mod pattern;
mod proxy;
mod rule;
mod schema;
mod secret;
mod syntax;
#[cfg(test)]
mod tests;
mod tls;
mod types;

pub use endpoint::Endpoint;
pub use identity::{Identity, Pair, PairFiles};
pub use load::{from_urls, load, secret_from_environment};
pub use pattern::{Pattern, TableFilter, TablePattern};
pub use proxy::Proxy;
pub use rule::{Overrides, RuleSettings, RuleSpec, Severity, Threshold};
pub use schema::ensemble_from_flag;
pub use secret::Secret;
#[cfg(test)]
pub use tests::from_yaml;
pub use tls::{ClientAuth, Tls, WebTls};
pub use types::{
    Addressing, Alertmanager, Alerts, ClickHouse, Cluster, Config, DEFAULT_ENSEMBLE, Discovery, Ensemble,
    Hdfs, HttpAuth, ObjectStore, Retention, S3, S3Credentials, StoreKind, Verify, Web, ZeroCopy, ZooKeeper,
};
