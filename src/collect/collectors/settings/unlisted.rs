//! The tables that `system.tables` leaves out: those that are detached, or wait to be dropped.

use serde::Deserialize;

use crate::base::failure::Failure;
use crate::base::row::flag;
use crate::collect::collector::IN_OWN_DATABASES;
use crate::collect::watch::Connection;
use crate::model::settings::{Detached, Dropped, ServerSettings};

const COLUMNS: &str = "database, table, toString(uuid) AS id";
/// 24.8 lists every dropped table as detached until it restarts. Its paths are absolute, and those of 25.8 are not.
const IS_CERTAIN: &str = "(is_permanently OR NOT startsWith(metadata_path, '/'))";

pub async fn read_unlisted(server: &Connection, settings: &mut ServerSettings) -> Result<(), Failure> {
    if server.info.schema.has_table("dropped_tables") {
        read_dropped(server, settings).await?;
    }
    if server.info.schema.has_table("detached_tables") {
        read_detached(server, settings).await?;
    }
    Ok(())
}

async fn read_dropped(server: &Connection, settings: &mut ServerSettings) -> Result<(), Failure> {
    #[derive(Deserialize)]
    struct Row {
        database: String,
        table: String,
        id: String,
    }
    let sql = format!("SELECT {COLUMNS} FROM system.dropped_tables WHERE engine LIKE 'Replicated%'");
    for Row { database, table, id } in server.client.rows::<Row>(&sql).await? {
        settings.dropped.push(Dropped { database, table, uuid: id, ..Dropped::default() });
    }
    Ok(())
}

async fn read_detached(server: &Connection, settings: &mut ServerSettings) -> Result<(), Failure> {
    #[derive(Deserialize)]
    struct Row {
        database: String,
        table: String,
        id: String,
        #[serde(deserialize_with = "flag")]
        is_certain: bool,
    }
    // The others serve only to tell a detached table from one that waits to be dropped.
    let wanted = if settings.dropped.is_empty() { IS_CERTAIN } else { "1" };
    let sql = format!(
        "SELECT {COLUMNS}, {IS_CERTAIN} AS is_certain FROM system.detached_tables \
         WHERE {IN_OWN_DATABASES} AND {wanted}"
    );
    for row in server.client.rows::<Row>(&sql).await? {
        if settings.dropped.iter().all(|dropped| dropped.uuid != row.id) {
            *settings.detached.entry(&row.database, &row.table) = Detached { is_certain: row.is_certain };
        }
    }
    Ok(())
}
