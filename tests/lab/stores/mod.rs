//! Object stores: the daemon's probe, ClickHouse's own errors, and the objects behind parts.

mod hdfs;
pub mod objects;
mod probe;

use serde_json::{Value, json};
use xtask::Minio;

const UNAVAILABLE: &str = "ClickHouseObjectStoreUnavailable";
const DEGRADED: &str = "ClickHouseObjectStoreDegraded";
const MISSING: &str = "ClickHouseObjectsMissing";

/// MinIO's entry for `object_stores`, under another name and with some keys changed.
fn store(minio: &Minio, name: &str, changes: Value) -> Value {
    let mut store = minio.store_config();
    store["name"] = json!(name);
    for (key, value) in changes.as_object().expect("changes are an object") {
        store["s3"][key] = value.clone();
    }
    store
}
