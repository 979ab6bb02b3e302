//! The filters and the file, on made-up input.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::{PermissionsExt, symlink};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::redaction::without_columns;
use super::*;
use crate::base::parse::definition::may_hold_secret;
use crate::base::parse::error_text::code_of;
use crate::base::parse::log_entry::entries;
use crate::config::from_yaml;
use crate::fixture::Fixture;
use crate::model::cause::{FaultCause, signs_in_queues, signs_of_store_errors};
use crate::plans::explanation::ShardExplanation;
use crate::plans::incident;
use crate::plans::step::{Action, Step};
use crate::plans::task::{Stage, Task};

const CONFIG: &str = "\
interval: 7s
clusters:
  - name: prod
    clickhouse: {urls: ['http://user:hush-url@ch1:8123'], discovery: {dns: true}}
    zookeeper: {hosts: ['zk1:2181'], chroot: /root, digest: 'user:hush-digest'}
    zero_copy: {grace: 31s, exclusive_root: true}
    tables: {include: [shop], exclude: ['*.tmp_*']}
    object_stores:
      - {name: s3, s3: {endpoint: 'http://s3:9000', bucket: b, access_key_id: hush-id, secret_access_key: hush-key}}
alerts:
  alertmanagers: ['http://user:hush-pager@pager:9093']
  rules:
    ClickHouseReplicaLagging: {threshold: 90s, severity: critical, for: 1m}
    ClickHouseTooManyZnodes: {threshold: 200, enabled: false}
";

fn bundle() -> Bundle {
    let (config, fixture) = (from_yaml(CONFIG), Fixture::healthy());
    let capture = Capture {
        settings: ClusterSettings::of(&config.clusters[0]),
        first: None,
        last: TimedSnapshot { at: fixture.now, snapshot: fixture.snapshot },
        catalogs: Catalogs::default(),
        evidence: Vec::new(),
    };
    let (origin, settings) = (Origin::at(fixture.now), Settings::of(&config));
    Bundle { origin, source_flags: Vec::new(), is_deep: false, settings, clusters: vec![capture] }
}

fn unpacked(bundle: &Bundle) -> String {
    let mut json = String::new();
    GzDecoder::new(&file::encode(bundle).unwrap()[..]).read_to_string(&mut json).unwrap();
    json
}

#[test]
fn settings_come_back_without_their_secrets() {
    let (config, json) = (from_yaml(CONFIG), unpacked(&bundle()));
    assert!(!json.contains("hush"), "{json}");
    let read = file::decode(json.as_bytes(), u64::from(u32::MAX)).unwrap();
    let (shared, cluster, original) =
        (read.settings.config(), read.clusters[0].settings.cluster(), &config.clusters[0]);
    assert_eq!((shared.interval, &shared.alerts.rules), (config.interval, &config.alerts.rules));
    assert_eq!((&cluster.tables, &cluster.zero_copy), (&original.tables, &original.zero_copy));
    let ensemble = &cluster.zookeeper.default;
    assert!(ensemble.digest.is_some() && ensemble.chroot.as_deref() == Some("/root"));
    assert!(cluster.clickhouse.discovery.dns && read.clusters[0].settings.has_bucket());
}

#[test]
fn a_bad_file_is_refused_with_the_reason() {
    const LIMIT: u64 = 1 << 20;
    let (packed, json) = (file::encode(&bundle()).unwrap(), unpacked(&bundle()));
    let edited = |pointer: &str, value: Value| {
        let mut json: Value = serde_json::from_str(&json).unwrap();
        *json.pointer_mut(pointer).unwrap() = value;
        json.to_string().into_bytes()
    };
    let mut bomb = GzEncoder::new(Vec::new(), Compression::fast());
    bomb.write_all(&vec![b' '; 2 << 20]).unwrap();
    let mut flipped = packed.clone();
    flipped[packed.len() - 6] ^= 1;
    for (content, reason) in [
        (Vec::new(), "empty"),
        (packed[..packed.len() / 2].to_vec(), "cut short"),
        (packed[..packed.len() - 1].to_vec(), "cut short"),
        (json.as_bytes()[..json.len() / 2].to_vec(), "cut short"),
        (flipped, "damaged"),
        (b"clusters: []".to_vec(), "not a file that"),
        (br#"{"status": "ok"}"#.to_vec(), "not a file that"),
        (b"[".repeat(100_000), "not a file that"),
        (bomb.finish().unwrap(), "unpacks to more than"),
        (edited("/version", json!(2)), "upgrade replwatch"),
        (edited("/version", json!("1")), "no valid version"),
        (edited("/clusters", json!([])), "no server"),
        (edited("/clusters/0/last/snapshot", json!({})), "no server"),
        (edited("/settings/interval_millis", json!(0)), "damaged"),
        (edited("/source_flags", json!([["\u{1b}[2J", ""]])), "damaged"),
    ] {
        let error = file::decode(&content[..], LIMIT).err().expect(reason).to_string();
        assert!(error.contains(reason) && !error.contains('\u{1b}'), "{reason}: {error}");
    }
    let of_a_later_release = json.replacen(r#""snapshot":{"#, r#""snapshot":{"new_collector":{"a":1},"#, 1);
    let of_an_earlier_one = json.replacen(r#""verification":"#, r#""unheard_of":"#, 1);
    for content in [&packed, json.as_bytes(), of_a_later_release.as_bytes(), of_an_earlier_one.as_bytes()] {
        file::decode(content, LIMIT).unwrap();
    }
}

#[test]
fn only_a_bundle_or_an_empty_file_is_replaced() {
    let (directory, content) = (tempfile::tempdir().unwrap(), file::encode(&bundle()).unwrap());
    let [path, notes, link] = ["bundle.gz", "notes", "link"].map(|name| directory.path().join(name));
    fs::write(&path, "").unwrap();
    for _ in 0..2 {
        file::check_destination(&path).unwrap();
        file::write(&path, &content).unwrap();
    }
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    fs::write(&notes, "mine").unwrap();
    symlink(&path, &link).unwrap();
    for other in [&notes, &link, &directory.path().to_owned(), &directory.path().join("absent/bundle.gz")] {
        assert!(
            file::check_destination(other).is_err() && file::write(other, &content).is_err(),
            "{other:?}"
        );
    }
    assert_eq!(fs::read_to_string(&notes).unwrap(), "mine");
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 3);
}

#[test]
fn errors_lose_values_and_secrets() {
    let config = from_yaml(CONFIG);
    let filter = ErrorFilter::new(&config.clusters[0]);
    for text in [
        "Code: 6. Cannot parse string 'hush' as UInt64. (CANNOT_PARSE_TEXT)",
        "Code: 376. Cannot parse uuid hush: Cannot parse UUID from String. (CANNOT_PARSE_UUID)",
        "Code: 395. hush: while executing 'FUNCTION throwIf(1, 'hush')'",
        "Code: 999. hush: while executing 'FUNCTION throwIf(1, 'hush', 999)'",
        "Code: 469. Constraint `c` is violated at row 1. Column values: b = hush",
        "Code: 49. Value hush is out of order",
        "Code: 86. Received error from remote server http://api/hush. HTTP status code: 500, body: hush",
        "Code: 279. All connection tries failed. Code: 6. Cannot parse hush",
        "Code: 210. Connection refused (http://user:hush@host/path)",
        "Code: 499. Failed to read https://s3/key?X-Amz-Signature=hush",
        "Code: 499. Unable to parse <Error><AWSAccessKeyId>hush</AWSAccessKeyId>",
        "Code: 499. The key hush-id is not known",
        "Code: 252. Too many parts in partition ('it\\'s hush', 'hu",
        "Poco::Exception. Code: 1000, e.code() = 0, Syntax error: Not a valid integer: hush",
        "std::exception: hush",
    ] {
        let filtered = filter.exception(text);
        assert!(!filtered.contains("hush") && code_of(&filtered) == code_of(text), "{filtered}");
        assert!(!filter.counted("S3_ERROR", text).contains("hush"), "{text}");
    }
    let parse = "Code: 6. Cannot parse string 'hush' as UInt64. (CANNOT_PARSE_TEXT)";
    assert_eq!(filter.exception(parse), "Code: 6. <left out> (CANNOT_PARSE_TEXT)");
    let failure = filter.failure(&format!("GET http://u:hush@host/ as hush-digest: {parse}"));
    assert_eq!(failure, "GET <left out> as <left out>: Code: 6. <left out> (CANNOT_PARSE_TEXT)");
    for harmless in [
        "",
        "Code: 234. No active replica has part 1_1_1_0 or covering part. (NO_REPLICA_HAS_PART)",
        "Code: 49. Part 0_1_3_1 intersects previous part 0_2_5_1. It is a bug. (LOGICAL_ERROR)",
        "Code: 231. The local set of parts of table d.t doesn't look like the set of parts in ZooKeeper",
        "Code: 210. Connection refused (ch2:9000). (NETWORK_ERROR)",
    ] {
        assert_eq!(filter.exception(harmless), harmless);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(14), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_filtered_error_has_the_same_cause(
        code in prop::sample::select(vec![6, 40, 86, 198, 210, 234, 243, 499, 1000]),
        words in prop::collection::vec(
            prop::sample::select([signs_in_queues(), signs_of_store_errors(), vec!["'é'"; 20], vec!["DataPartsExchange"; 5]].concat()),
            0..5,
        ),
    ) {
        let (cluster, text) = (Cluster::default(), format!("Code: {code}. {}", words.join(" ")));
        let filter = ErrorFilter::new(&cluster);
        let causes = |text: &str| (FaultCause::of_queue_entry(text, ""), FaultCause::of_fetch(text));
        prop_assert_eq!(causes(&filter.exception(&text)), causes(&text));
        prop_assert_eq!(FaultCause::of_store_error(&filter.counted("", &text)), FaultCause::of_store_error(&text));
    }
}

fn plan_with(sql: &str) -> Explanation {
    let step = Step::new("Create it.", Action::Sql { node: "ch2".into(), sql: sql.into(), done_if: None });
    let task =
        Task { key: "k".into(), title: "t".into(), stage: Stage::Table, home: None, steps: vec![step] };
    let empty = incident::of_table(&Fixture::healthy().report(), &[], &Catalogs::default(), &[]);
    Explanation { shards: vec![ShardExplanation::of_task(task, Vec::new(), Vec::new())], ..empty }
}

#[test]
fn a_definition_keeps_only_the_values_that_a_plan_needs() {
    let table = |default: &str, settings: &str| {
        format!(
            "CREATE TABLE d.t1 (`a` String DEFAULT {default}) ENGINE = ReplicatedMergeTree('/{{layer}}/t', '{{replica}}') ORDER BY a{settings}"
        )
    };
    let needed = table("'needed'", "");
    let mut definitions = DefinitionFilter::new(&[plan_with(&needed)]);
    let mut filter = |statement: &str| definitions.filter(statement, statement);
    assert_eq!(filter(&needed), needed);
    assert_eq!(filter(&table(r"'it\'s hush'", "")), table("'<left out 1>'", ""));
    assert_eq!(filter(&table("-4711.5", "")), table("<left out 2>", ""));
    assert_eq!(filter(&table(r"'it\'s hush'", "")), table("'<left out 1>'", ""));
    for secret in [
        table("'needed'", " SETTINGS disk = disk(type = s3, secret_access_key = hush)"),
        table("encrypt('needed', 'hush', a)", ""),
        table("'https://u:hush@host'", ""),
    ] {
        let filtered = filter(&secret);
        assert!(!filtered.contains("hush") && !filtered.contains("needed"), "{filtered}");
        assert!(may_hold_secret("MergeTree", &filtered), "{filtered}");
    }

    let mut plan = plan_with(&filter(&table("'hush'", "")));
    withhold_altered_plans(&mut plan);
    assert!(plan.shards[0].steps.iter().map(|step| &step.action).eq([&Action::Manual]));
}

#[test]
fn log_entries_keep_their_parts_and_lose_their_columns() {
    let entry = |body: &str| format!("format version: 4\nsource replica: r1\nblock_id: \n{body}");
    assert_eq!(without_columns(&entry("get\n0_1_1_0\n")), entry("get\n0_1_1_0\n"));
    for body in [
        "alter\nalter_version\n1\ncolumns_str_size:\n9\n`a` String\tDEFAULT\t'hush'\n",
        "REPLACE_RANGE\ndrop_range_name: 0_0_4_999999999\nfrom_table: hush\nnew_parts: ['0_5_5_0']\n",
    ] {
        let filtered = without_columns(&entry(body));
        assert!(!filtered.contains("hush") && entries(&filtered) == entries(&entry(body)), "{filtered}");
    }
}
