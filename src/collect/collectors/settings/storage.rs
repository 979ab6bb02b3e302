//! A server's remote disks, and the policies that use them.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::base::failure::Failure;
use crate::base::row::flag;
use crate::base::text::literals;
use crate::collect::watch::Connection;
use crate::model::settings::ServerSettings;

/// Fills in the remote disks, and returns the policies that have one.
pub async fn read_storage(
    server: &Connection,
    settings: &mut ServerSettings,
) -> Result<BTreeSet<String>, Failure> {
    #[derive(Deserialize)]
    struct Named {
        name: String,
    }
    #[derive(Deserialize)]
    struct Enabled {
        #[serde(deserialize_with = "flag")]
        value: bool,
    }
    let (client, schema) = (&server.client, &server.info.schema);
    if !schema.has("disks", "type") {
        return Ok(BTreeSet::new());
    }
    let is_remote = schema.column_or("disks", "is_remote", "lower(toString(type)) IN ('s3', 'hdfs')");
    let disks = client.rows::<Named>(&format!("SELECT name FROM system.disks WHERE {is_remote}")).await?;
    settings.remote_disks = disks.into_iter().map(|disk| disk.name).collect();
    if settings.remote_disks.is_empty() {
        return Ok(BTreeSet::new());
    }
    let sql = "SELECT value FROM system.settings WHERE name = 'traverse_shadow_remote_data_paths'";
    settings.sees_frozen_parts = client.rows::<Enabled>(sql).await?.iter().any(|row| row.value);
    let disks = literals(&settings.remote_disks);
    let sql =
        format!("SELECT policy_name AS name FROM system.storage_policies WHERE hasAny(disks, [{disks}])");
    Ok(client.rows::<Named>(&sql).await?.into_iter().map(|policy| policy.name).collect())
}
