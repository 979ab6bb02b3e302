//! The proofs fail when a part is missing or doubled, and hold beside inserts. `lost.rs` tries those of blocks.

use serde_json::Value;
use xtask::Version::V25_8;
use xtask::{Cluster, Operator, Reading, carry_out};

use super::engines::{Engine, Engines, Table};

/// The plan's queries of one kind that compare parts on r1.
pub struct Checks<'a> {
    cluster: &'a Cluster,
    queries: Vec<String>,
}

impl<'a> Checks<'a> {
    #[track_caller]
    pub fn of(cluster: &'a Cluster, plan: &Value, kind: &str) -> Self {
        let steps = plan["shards"][0]["steps"].as_array().expect("a shard has steps").iter();
        let on_r1 = |step: &&Value| {
            step["node"].as_str().is_some_and(|node| node.starts_with(&cluster.servers[0].url()))
        };
        let queries = steps
            .filter(|step| step["kind"] == kind)
            .filter(on_r1)
            .filter_map(|step| step["wait_until"].as_str());
        let queries: Vec<_> =
            queries.filter(|query| query.contains("system.parts")).map(str::to_owned).collect();
        assert!(!queries.is_empty(), "no {kind} step compares parts: {plan:#}");
        Self { cluster, queries }
    }

    pub fn hold(&self) -> bool {
        self.queries.iter().all(|query| self.cluster.sql(0, query) == "1")
    }

    /// Doubles, and then drops, the part of partition 1 at this position, which lies between two others.
    #[track_caller]
    pub fn assert_teeth(&self, table: &Table, position: usize, sees_a_double: bool) {
        let (name, sql) = (table.quoted(), |statement: String| self.cluster.sql(0, &statement));
        assert!(self.hold(), "the proof of {name} fails beside inserts");
        let part = |order: &str| {
            sql(format!(
                "SELECT name FROM system.parts WHERE table = '{}' AND active AND partition_id = '1' \
                 ORDER BY min_block_number {order}",
                table.name
            ))
        };
        let inner = part(&format!("LIMIT {position}, 1"));
        if sees_a_double {
            sql(format!(
                "INSERT INTO {name} SETTINGS insert_deduplicate = 0 SELECT * FROM {name} WHERE _part = '{inner}'"
            ));
            assert!(!self.hold(), "the proof of {name} misses a doubled part");
            sql(format!("ALTER TABLE {name} DROP PART '{}'", part("DESC LIMIT 1")));
            assert!(self.hold(), "the proof of {name} fails with the double gone");
        }
        sql(format!("ALTER TABLE {name} DROP PART '{inner}'"));
        assert!(!self.hold(), "the proof of {name} misses a missing part");
        if table.engine == Engine::Plain {
            sql(format!("OPTIMIZE TABLE {name} PARTITION 1 FINAL"));
            assert!(!self.hold(), "the proof of {name} misses a merge across a missing part");
        }
    }
}

#[test]
fn a_proof_of_contents_has_teeth() {
    let cluster = Cluster::start(&[V25_8; 2]);
    let mut tables = Engines::create(&cluster, "contents", "max_replicated_merges_in_queue = 0");
    tables.insert(0, 1, 1);
    tables.sync();
    cluster.sql_everywhere("SYSTEM STOP FETCHES");
    tables.insert(1, 1, 2);
    tables.insert(0, 1, 3);
    (0..2).for_each(|server| tables.sql(server, "DETACH TABLE @ SYNC"));
    tables.tables.iter().for_each(|table| cluster.zk().delete_recursively(&table.path));
    (0..2).for_each(|server| tables.sql(server, "ATTACH TABLE @"));
    let operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    let plans: Vec<_> = tables.tables.iter().map(|table| operator.explain(&table.quoted())).collect();
    for plan in &plans {
        assert!(!Checks::of(&cluster, plan, "prove").hold(), "r1 lacks the parts of r2");
        carry_out(&cluster, plan);
    }
    tables.assert_recovered();
    for (table, plan) in tables.tables.iter().zip(&plans) {
        // It is the first of those that were attached again.
        Checks::of(&cluster, plan, "prove").assert_teeth(table, 4, true);
    }
}
