//! Replies to `srvr` and `mntr`, from Apache ZooKeeper and ClickHouse Keeper.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stats {
    pub role: String,
    pub avg_latency_millis: Option<f64>,
    pub outstanding_requests: Option<f64>,
    pub znodes: Option<f64>,
    pub synced_followers: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Answer {
    Serving(Stats),
    /// Running, but not part of a quorum.
    NotServing,
    /// The word is not on the whitelist, which says nothing of the member's health.
    Forbidden,
}

/// `None` for a reply that is neither server's.
pub fn answer(reply: &str) -> Option<Answer> {
    if reply.contains("not currently serving") {
        return Some(Answer::NotServing);
    }
    if reply.trim().is_empty() || reply.contains("not in the whitelist") {
        return Some(Answer::Forbidden);
    }
    let number = |text: &str| text.trim().parse().ok().filter(|number: &f64| number.is_finite());
    let mut stats = Stats::default();
    // A last line without its newline may have been cut short.
    let lines = reply.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    for (key, value) in lines.filter_map(|line| line.split_once(['\t', ':'])) {
        match key {
            "Mode" | "zk_server_state" => stats.role = value.trim().to_owned(),
            "Latency min/avg/max" => stats.avg_latency_millis = value.split('/').nth(1).and_then(number),
            "zk_avg_latency" => stats.avg_latency_millis = number(value),
            "Outstanding" | "zk_outstanding_requests" => stats.outstanding_requests = number(value),
            "Node count" | "zk_znode_count" => stats.znodes = number(value),
            "zk_synced_followers" => stats.synced_followers = number(value),
            _ => {}
        }
    }
    match stats.role.as_str() {
        "leader" | "follower" | "observer" | "standalone" => Some(Answer::Serving(stats)),
        "read-only" => Some(Answer::NotServing),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_words_and_every_refusal() {
        let srvr = "Zookeeper version: 3.8\nLatency min/avg/max: 0/1.5/9\nOutstanding: 2\nMode: follower\n";
        let Some(Answer::Serving(stats)) = answer(srvr) else { panic!() };
        assert_eq!((stats.avg_latency_millis, stats.outstanding_requests), (Some(1.5), Some(2.0)));
        let Some(Answer::Serving(stats)) = answer("zk_server_state\tleader\nzk_synced_followers\t2\n") else {
            panic!()
        };
        assert_eq!((stats.role.as_str(), stats.synced_followers), ("leader", Some(2.0)));
        assert_eq!(answer("This instance is not currently serving requests"), Some(Answer::NotServing));
        assert_eq!(
            answer("mntr is not executed because it is not in the whitelist.\n"),
            Some(Answer::Forbidden)
        );
        assert_eq!((answer(""), answer("HTTP/1.1 400\n")), (Some(Answer::Forbidden), None));
    }
}
