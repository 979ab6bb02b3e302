//! Archived objects, what the audits cost, and the disks and engines that they do not cover.

use serde_json::json;
use xtask::Version::V25_8;
use xtask::{Cluster, Fault, Minio, Operator, Proxy, Reading, ZERO_COPY};

use super::{MISSING, store};

/// MinIO has no archive, so a proxy gives its objects another class.
#[test]
#[ignore = "slow tier"]
fn archived_objects_page_until_they_can_be_read_and_requests_are_counted() {
    let cluster = Cluster::builder(&[V25_8]).minio().start();
    cluster.create_table("t", ZERO_COPY);
    cluster.insert(0, "t", 2);
    let proxy = Proxy::start(cluster.minio().port);
    let mut operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    operator.watch_store(store(cluster.minio(), "s3", json!({"endpoint": proxy.url()})));
    // On Ceph, a readable pool may be called GLACIER.
    for name in ["GLACIER_IR", "INTELLIGENT_TIERING", "ARCHIVE", "GLACIER"] {
        proxy.set(Fault::StorageClass { name, is_frozen: false });
        operator.check_with(&["--deep"]).assert_absent(MISSING);
    }

    proxy.set(Fault::StorageClass { name: "DEEP_ARCHIVE", is_frozen: true });
    let labels = [("store", "s3"), ("table", "t")];
    operator.expect_with(&["--deep"], MISSING, "archived", &labels);
    let plan = operator.explain("d.t");
    let steps = plan["shards"][0]["steps"].as_array().expect("a plan has steps");
    assert!(steps.iter().all(|step| step["kind"] == "manual"), "{plan}");
    let query = steps.iter().find_map(|step| step["description"].as_str()?.split_once("their own: "));
    let keys = cluster.sql(0, query.expect("a step lists the keys").1);
    assert!(keys.contains(&super::objects::data_object(&cluster, "t")), "{keys}");

    // There is one sample in all. It lists the prefix once, and then the objects' own keys.
    let listings = || {
        let sent = proxy.sent_text();
        sent.split("prefix=data%2F").skip(1).filter(|rest| rest.starts_with(char::is_alphabetic)).count()
    };
    let before = listings();
    operator.cluster_config()["zero_copy"] = json!({"interval": "1h"});
    let daemon = operator.start_daemon();
    daemon.wait_alert(MISSING, "firing", &labels);
    let sampled = [("collector", "object_sample"), ("kind", "list")];
    let expected = listings() - before + 1;
    assert!(expected <= 481, "a sample made {expected} listings");
    daemon.wait_values("replwatch_object_store_requests_total", &sampled, &[expected as f64]);
    assert!(daemon.value("clickhouse_object_store_archived_objects", &labels) > Some(0.0));
    assert_eq!(daemon.value("clickhouse_object_store_missing_objects", &labels), None);
    drop(daemon);

    operator.cluster_config()["zero_copy"] = json!({"interval": "1s"});
    let daemon = operator.start_daemon();
    daemon.wait_alert(MISSING, "firing", &labels);
    daemon.wait_polls("object_sample", 2);
    daemon.wait_alert(MISSING, "firing", &labels);
    proxy.set(Fault::Pass);
    daemon.wait_resolved(MISSING, &labels);
}

#[test]
fn every_disk_and_engine_that_is_not_covered_is_named() {
    let other = Minio::launch(None);
    let disks = format!(
        "<storage_configuration><disks>\
         <flat><type>s3_plain_rewritable</type><endpoint>{0}/{1}/flat/</endpoint><region>{2}</region>\
         <access_key_id>{3}</access_key_id><secret_access_key>{4}</secret_access_key></flat>\
         <apart><type>s3</type><endpoint>{0}/{1}/apart/</endpoint><region>{2}</region>\
         <access_key_id>{3}</access_key_id><secret_access_key>{4}</secret_access_key></apart>\
         <warm><type>cache</type><disk>s3</disk><path>warm/</path><max_size>10Mi</max_size></warm>\
         <xsafe><type>encrypted</type><disk>s3</disk><path>safe/</path><key>0123456789abcdef</key></xsafe>\
         </disks></storage_configuration>",
        other.url,
        Minio::BUCKET,
        Minio::REGION,
        Minio::ACCESS_KEY,
        Minio::SECRET_KEY,
    );
    let cluster = Cluster::builder(&[V25_8]).minio().xml(&disks).start();
    for (table, disk) in [("cached", "warm"), ("encrypted", "xsafe")] {
        cluster.create_table(table, &format!("disk = '{disk}'"));
        cluster.insert(0, table, 2);
    }
    cluster.sql(0, "CREATE TABLE d.alone (a UInt8) ENGINE = MergeTree ORDER BY a");
    let mut operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    let doctor = operator.json(&["doctor"]).to_string();
    for words in [
        "disk warm (s3, over disk s3) are not checked: no S3 store is configured",
        "disk xsafe (s3, over disk s3) are not checked: no S3 store is configured",
        "disk flat (s3, plain_rewritable) are not checked",
        "The engine MergeTree is not a Replicated one, so no replicas are watched for d.alone.",
    ] {
        assert!(doctor.contains(words), "nothing says {words:?}: {doctor}");
    }
    let report = operator.expect_quiet();
    assert_eq!(report.json["unchecked"], json!(["the objects on disk s3", "the objects on disk xsafe"]));

    operator.watch_store(cluster.minio().store_config());
    assert_eq!(operator.expect_quiet().json["unchecked"], json!([]));

    // One part in another bucket, which is neither the newest nor the oldest of many.
    cluster.create_table("small", "disk = 'apart'");
    cluster.insert(0, "small", 1);
    cluster.sql(
        0,
        "CREATE TABLE d.many (a UInt8) ENGINE = MergeTree PARTITION BY a ORDER BY a SETTINGS disk = 's3'",
    );
    cluster.wait_until(0, "SELECT now() > max(modification_time) FROM system.parts WHERE table = 'small'");
    cluster.sql(0, "INSERT INTO d.many SELECT number FROM numbers(100)");
    assert_eq!(operator.expect_quiet().json["unchecked"], json!(["the objects on disk apart"]));

    // No Azure runs here, but the server knows the names that are counted.
    let names = "SELECT count(), errorCodeToName(500) FROM system.events WHERE match(event, \
        '^DiskAzure(GetProperties|(Read|Write)(Microseconds|Requests(Count|Errors|Throttling)))$') \
        SETTINGS system_events_show_zero_values = 1";
    assert_eq!(cluster.sql(0, names), "9\tAZURE_BLOB_STORAGE_ERROR");
}
