//! Alertmanager compares an alert's times with its own clock.

use jiff::Timestamp;
use serde_json::json;
use xtask::{Fault, Operator, Proxy, free_port};

use super::Pager;
use super::restart::time;
use crate::resilience::clocks::fake_time;

const UNREACHABLE: &str = "ClickHouseClusterUnreachable";

#[test]
fn a_daemon_an_hour_slow_or_fast_pages() {
    let dead_server = Proxy::start(free_port());
    dead_server.set(Fault::Refuse);
    for offset in ["-3600", "+3600"] {
        let pager = Pager::start();
        let cluster = json!({"name": "lab", "clickhouse": {"urls": [dead_server.url()]}});
        let mut operator =
            Operator::with_config(crate::binary(), json!({"interval": "1s", "clusters": [cluster]}));
        operator.rule(UNREACHABLE, json!({"for": "0s"}));
        operator.send_alerts_to(pager.url());
        let variables = fake_time().into_iter().chain([("FAKETIME", offset.to_owned())]);
        operator.env.extend(variables.map(|(name, value)| (name.to_owned(), value)));
        let _daemon = operator.spawn_daemon(&[]);

        pager.wait_notified(UNREACHABLE, "firing");
        let page = pager.wait_active(UNREACHABLE);
        for field in ["startsAt", "endsAt"] {
            let seconds_off = time(&page[field]).as_second() - Timestamp::now().as_second();
            assert!(seconds_off.abs() < 600, "{offset}: {field} is by the daemon's clock: {page:#}");
        }
    }
}
