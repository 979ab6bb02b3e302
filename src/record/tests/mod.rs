//! The bounds, the file and its troubles. `scenarios/record.rs` has what is recorded.

mod bounds;
mod format;
mod troubles;

use std::sync::Arc;

use serde_json::json;

use super::event::Event;

fn alert_event(unix_millis: i64, name: &str, id: usize, state: &str) -> Arc<Event> {
    let event = json!({
        "time": "1970-01-01T00:00:00Z", "cluster": "prod", "kind": "alert", "alert": name, "state": state,
        "id": format!("{name}{id}"), "since": "1970-01-01T00:00:00Z", "severity": "warning",
        "labels": {"clickhouse_cluster": "prod", "table": format!("t{id}")}, "summary": "It is so.",
    });
    Arc::new(Event { unix_millis, ..serde_json::from_value(event).unwrap() })
}
