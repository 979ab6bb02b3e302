//! Inserts that real servers refuse: for too many parts, for a quorum, and for a full disk.

use xtask::{Cluster, Operator, Reading, Version};

const REFUSED: &str = "ClickHouseInsertsRefused";

#[test]
fn each_refusal_is_named_by_its_cause() {
    let cluster = Cluster::start(&[Version::V25_8; 2]);
    let operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    let insert = |table: &str, settings: &str, key: u32| {
        let settings = format!("insert_keeper_max_retries = 0{settings}");
        cluster.try_sql(0, &format!("INSERT INTO d.{table} SETTINGS {settings} VALUES ({}, 'x')", 2 * key))
    };
    let assert_refused = |reply: Result<String, String>, error: &str| {
        assert!(reply.as_ref().is_err_and(|text| text.contains(error)), "no {error} in {reply:?}");
    };

    let limit = "parts_to_throw_insert = 6, parts_to_delay_insert = 6, max_replicated_merges_in_queue = 0";
    cluster.create_table("crowded", limit);
    cluster.create_table("large", &format!("{limit}, max_avg_part_size_for_too_many_parts = 1"));
    for key in 0..7 {
        insert("large", "", key).unwrap();
    }
    for key in 0..4 {
        insert("crowded", "", key).unwrap();
    }
    let report = operator.expect("ClickHouseTooManyParts", "merges_not_assigned", &[("table", "crowded")]);
    assert_eq!(
        report.assert_absent(REFUSED).find_all("ClickHouseTooManyParts", "", &[]).len(),
        1,
        "{report}"
    );
    for key in 4..6 {
        insert("crowded", "", key).unwrap();
    }
    assert_refused(insert("crowded", "", 6), "TOO_MANY_PARTS");

    cluster.create_table("agreed", "");
    cluster.sql(1, "SYSTEM STOP FETCHES d.agreed");
    let quorum = ", insert_quorum = 2, insert_quorum_parallel = 0, insert_quorum_timeout = 100";
    assert_refused(insert("agreed", quorum, 0), "UNKNOWN_STATUS_OF_INSERT");
    assert_refused(insert("agreed", quorum, 1), "UNSATISFIED_QUORUM_FOR_PREVIOUS_WRITE");
    let report = operator.expect(REFUSED, "quorum_unsatisfied", &[("table", "agreed")]);
    assert!(report.find(REFUSED, "too_many_parts", &[("table", "crowded")]).is_some(), "{report}");

    // A reserve larger than any disk stands for a full one.
    let reserve = format!("<keep_free_space_bytes>{}</keep_free_space_bytes>", 1u64 << 60);
    let storage =
        format!("<storage_configuration><disks><default>{reserve}</default></disks></storage_configuration>");
    cluster.servers[0].write_config("full", &storage);
    cluster.restart(0);
    cluster.wait_healthy(0, "large");
    assert_refused(insert("large", "", 7), "NOT_ENOUGH_SPACE");
    let report = operator.expect(REFUSED, "disk_full", &[("server", &cluster.servers[0].label())]);
    assert_eq!(report.find_all(REFUSED, "disk_full", &[]).len(), 1, "{report}");
}
