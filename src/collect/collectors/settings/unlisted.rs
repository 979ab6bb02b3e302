//! The tables that `system.tables` leaves out: those that are detached, or wait to be dropped.

use serde::Deserialize;

use crate::base::failure::Failure;
use crate::collect::collector::IN_OWN_DATABASES;
use crate::collect::watch::Connection;
use crate::model::settings::{Dropped, ServerSettings};

pub async fn read_dropped(server: &Connection, settings: &mut ServerSettings) -> Result<(), Failure> {
    #[derive(Deserialize)]
    struct Row {
        database: String,
        table: String,
        id: String,
    }
    const COLUMNS: &str = "database, table, toString(uuid) AS id";
    let (client, schema) = (&server.client, &server.info.schema);
    if !schema.has_table("dropped_tables") {
        return Ok(());
    }
    let sql = format!("SELECT {COLUMNS} FROM system.dropped_tables WHERE engine LIKE 'Replicated%'");
    for Row { database, table, id } in client.rows::<Row>(&sql).await? {
        settings.dropped.push(Dropped { database, table, uuid: id, ..Dropped::default() });
    }
    if settings.dropped.is_empty() || !schema.has_table("detached_tables") {
        return Ok(());
    }
    let sql = format!("SELECT {COLUMNS} FROM system.detached_tables WHERE {IN_OWN_DATABASES}");
    for row in client.rows::<Row>(&sql).await? {
        // 24.8 lists dropped tables here too.
        if settings.dropped.iter().all(|dropped| dropped.uuid != row.id) {
            settings.detached.entry(&row.database, &row.table);
        }
    }
    Ok(())
}
