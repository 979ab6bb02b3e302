//! Replies to `srvr` and `mntr`, from Apache ZooKeeper and ClickHouse Keeper.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stats {
    pub role: String,
    pub avg_latency_millis: Option<f64>,
    pub outstanding_requests: Option<f64>,
    pub znodes: Option<f64>,
    pub synced_followers: Option<f64>,
    pub vitals: Box<Vitals>,
}

/// What only `mntr` tells. Keeper has no digest count and no timings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Vitals {
    pub open_descriptors: Option<f64>,
    pub descriptor_limit: Option<f64>,
    pub data_bytes: Option<f64>,
    pub ephemerals: Option<f64>,
    pub watches: Option<f64>,
    pub digest_mismatches: Option<f64>,
    pub fsyncs: Timing,
    pub requests: Timing,
}

/// How often something was done since the start, and how long all of that took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    pub count: u64,
    pub millis: u64,
}

impl Vitals {
    fn read(&mut self, key: &str, value: &str) {
        // Keeper says -1 for what it does not know.
        let whole = value.trim().parse::<u64>().ok();
        let number = whole.map(|whole| whole as f64);
        let add_to = |sum: &mut u64| *sum = sum.saturating_add(whole.unwrap_or(0));
        match key {
            "zk_open_file_descriptor_count" => self.open_descriptors = number,
            "zk_max_file_descriptor_count" => self.descriptor_limit = number.filter(|&limit| limit > 0.0),
            "zk_approximate_data_size" => self.data_bytes = number,
            "zk_ephemerals_count" => self.ephemerals = number,
            "zk_watch_count" => self.watches = number,
            "zk_digest_mismatches_count" => self.digest_mismatches = number,
            "zk_cnt_fsynctime" => add_to(&mut self.fsyncs.count),
            "zk_sum_fsynctime" => add_to(&mut self.fsyncs.millis),
            "zk_cnt_readlatency" | "zk_cnt_updatelatency" => add_to(&mut self.requests.count),
            "zk_sum_readlatency" | "zk_sum_updatelatency" => add_to(&mut self.requests.millis),
            _ => {}
        }
    }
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
            _ => stats.vitals.read(key, value),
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
    fn vitals_of_both_servers() {
        let mntr = "zk_server_state\tfollower\nzk_open_file_descriptor_count\t41\nzk_max_file_descriptor_count\t-1\n\
            zk_cnt_readlatency\t3\nzk_sum_readlatency\t1\nzk_cnt_updatelatency\t2\nzk_sum_updatelatency\t40\n";
        let Some(Answer::Serving(Stats { vitals, .. })) = answer(mntr) else { panic!() };
        assert_eq!((vitals.open_descriptors, vitals.descriptor_limit), (Some(41.0), None));
        assert_eq!((vitals.requests, vitals.fsyncs), (Timing { count: 5, millis: 41 }, Timing::default()));
    }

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
