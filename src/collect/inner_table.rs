//! Finds the table in which a materialized view keeps its rows.

use serde::Deserialize;

use super::watch::Watch;
use crate::base::text::literal;

/// Its database and name, if a server that answers has such a view.
pub async fn of_view(watch: &Watch, (database, view): &(String, String)) -> Option<(String, String)> {
    #[derive(Deserialize)]
    struct Row {
        id: String,
    }
    for server in watch.poll("inner_table", view).servers().ok()? {
        let sql = format!(
            "SELECT toString({}) AS id FROM system.tables \
             WHERE database = {} AND name = {} AND engine = 'MaterializedView'",
            server.info.schema.column_or("tables", "uuid", "''"),
            literal(database),
            literal(view)
        );
        if let Ok(Row { id }) = server.client.row::<Row>(&sql).await {
            let has_uuid = id.contains(|c: char| c != '0' && c != '-');
            let name = if has_uuid { format!(".inner_id.{id}") } else { format!(".inner.{view}") };
            return Some((database.clone(), name));
        }
    }
    None
}
