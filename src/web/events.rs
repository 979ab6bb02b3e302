//! `/api/v1/events`: the record, oldest first.

use std::sync::Arc;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use strum::VariantNames;

use super::site::Site;
use crate::base::clock::Now;
use crate::outputs::history::time::Time;
use crate::record::MAX_EVENTS;
use crate::record::event::{Change, Event};
use crate::record::state::{EventList, RecordState};

const DEFAULT_LIMIT: usize = 1000;

pub(super) fn routes() -> Router<Arc<Site>> {
    Router::new().route("/api/v1/events", get(events))
}

/// A misspelt filter must not pass for one that matched everything.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Filter {
    since: Option<String>,
    until: Option<String>,
    cluster: Option<String>,
    kind: Option<String>,
    alert: Option<String>,
    server: Option<String>,
    database: Option<String>,
    table: Option<String>,
    limit: Option<usize>,
}

async fn events(State(site): State<Arc<Site>>, filter: Result<Query<Filter>, QueryRejection>) -> Response {
    let refuse = |why: String| (StatusCode::BAD_REQUEST, why + "\n").into_response();
    match filter {
        Err(rejection) => refuse(rejection.body_text()),
        Ok(Query(filter)) => {
            let list = move |state: &RecordState| filter.list(state, Time(Now::read().unix_millis));
            site.render(move |state| {
                list(&state.record).map_or_else(refuse, |list| Json(list).into_response())
            })
            .await
        }
    }
}

impl Filter {
    fn list(&self, record: &RecordState, now: Time) -> Result<EventList, String> {
        let time = |name: &str, text: &Option<String>, default: i64| match text {
            Some(text) => Time::parse(text, now).map(|time| time.0).map_err(|why| format!("{name}: {why}")),
            None => Ok(default),
        };
        let span = time("since", &self.since, i64::MIN)?..=time("until", &self.until, i64::MAX)?;
        let limit = self.limit.unwrap_or(DEFAULT_LIMIT);
        if !(1..=MAX_EVENTS).contains(&limit) {
            return Err(format!("limit: expected a number from 1 to {MAX_EVENTS}"));
        }
        if self.kind.as_deref().is_some_and(|kind| !Change::VARIANTS.contains(&kind)) {
            return Err(format!("kind: expected one of {}", Change::VARIANTS.join(", ")));
        }
        let wanted =
            record.events.iter().filter(|event| span.contains(&event.unix_millis) && self.matches(event));
        let mut events: Vec<_> = wanted.cloned().collect();
        let left_out = events.len().saturating_sub(limit);
        Ok(EventList { events: events.split_off(left_out), left_out, record: record.health.clone() })
    }

    fn matches(&self, event: &Event) -> bool {
        let is =
            |wanted: &Option<String>, value: Option<&str>| wanted.is_none() || wanted.as_deref() == value;
        let is_table = |database, table, view| {
            is(&self.database, database) && (is(&self.table, table) || is(&self.table, view))
        };
        let is_of_table = is_table(None, None, None)
            || match &event.change {
                Change::Alert(alert) => {
                    let label = |name: &str| alert.labels.get(name).map(String::as_str);
                    is_table(label("database"), label("table"), alert.view.as_deref())
                }
                Change::ReplicasChanged(change) => change.replicas.iter().any(|replica| {
                    is_table(Some(&replica.database), Some(&replica.table), replica.view.as_deref())
                }),
                _ => false,
            };
        // The daemon's own events explain the gaps in any cluster's.
        is_of_table
            && (event.cluster.is_none() || is(&self.cluster, event.cluster.as_deref()))
            && is(&self.kind, Some(event.kind()))
            && is(&self.alert, event.alert().map(|alert| alert.alert.as_str()))
            && is(&self.server, event.server())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const HOUR: i64 = 3_600_000;

    /// The summaries, which are the hours at which the events happened. It is 5 o'clock.
    fn listed(query: &str) -> Result<(String, usize), String> {
        let labels = json!({"database": "d", "table": ".inner_id.1", "server": "ch2:8123"});
        let replicas = json!([{"database": "d", "table": "t", "replica": "r1"}]);
        let events = [
            json!({"kind": "daemon_started", "version": "1"}),
            json!({"kind": "alert", "cluster": "a", "alert": "A", "state": "firing", "id": "1", "severity": "warning",
                   "since": "1970-01-01T00:00:00Z", "labels": labels, "view": "mv"}),
            json!({"kind": "version_changed", "cluster": "b", "server": "ch1:8123", "from": "1", "to": "2"}),
            json!({"kind": "replicas_changed", "cluster": "a", "server": "ch1:8123", "from": "writable", "to": "lost",
                   "count": 1, "replicas": replicas}),
        ];
        let events = (1..).zip(events).map(|(hour, mut event)| {
            (event["time"], event["summary"]) =
                (json!(format!("1970-01-01T0{hour}:00:00Z")), json!(format!("{hour}")));
            serde_json::from_value(event).unwrap()
        });
        let record = RecordState { events: Arc::new(events.collect()), ..RecordState::default() };
        let filter = Query::<Filter>::try_from_uri(&format!("/?{query}").parse().unwrap());
        let list = filter.map_err(|rejection| rejection.body_text())?.list(&record, Time(5 * HOUR))?;
        Ok((list.events.iter().map(|event| event.summary.as_str()).collect(), list.left_out))
    }

    #[test]
    fn filters_narrow_the_list_and_a_limit_keeps_the_newest() {
        for (query, hours, left_out) in [
            ("", "1234", 0),
            ("limit=3", "234", 1),
            ("since=2h", "34", 0),
            ("until=1970-01-01T02:00:00Z", "12", 0),
            ("cluster=a", "124", 0),
            ("cluster=a&limit=1", "4", 2),
            ("kind=version_changed", "3", 0),
            ("alert=A", "2", 0),
            ("server=ch1:8123", "34", 0),
            ("database=d", "24", 0),
            ("database=d&table=mv", "2", 0),
            ("table=t", "4", 0),
        ] {
            assert_eq!(listed(query), Ok((hours.to_owned(), left_out)), "{query}");
        }
    }

    #[test]
    fn a_bad_filter_is_refused_by_name() {
        for query in
            ["since=soon", "until=", "limit=0", "limit=200001", "limit=x", "kind=alerts", "clutser=a"]
        {
            let name = query.split('=').next().unwrap();
            assert!(listed(query).unwrap_err().contains(name), "{query}");
        }
    }
}
