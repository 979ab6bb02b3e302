//! No input panics, and no secret reaches an error, however the file around it is broken.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::{MINIMAL_TOML, SECRET, assert_refused, clickhouse, load, top, urls, yaml};

const YAML: &str = "clusters:
  - name: prod
    clickhouse:
      urls: [http://ops:SECRETa@ch1:8123]
      password: SECRETa
    zookeeper: {hosts: zk1, digest: 'ops:SECRETb'}
    object_stores:
      - {name: s, s3: {bucket: b, access_key_id: SECRETc, secret_access_key: SECRETd}}
alerts:
  alertmanagers:
    - https://ops:SECRETe@am1
    - url: https://am2
      bearer_token: \"SECRETf\"
";

const TOML: &str = "[[clusters]]
name = 'prod'
clickhouse = {urls = ['http://ops:SECRETa@ch1:8123'], password = \"SECRETa\"}
[clusters.zookeeper]
digest = 'ops:SECRETb'
[[alerts.alertmanagers]]
url = 'https://am2'
bearer_token = \"SECRETc\"
";

const SLIPS: &[&str] = &[
    "", " ", "\t", "\n", "\r", ":", ": ", ",", "=", "'", "\"", "\\", "[", "]", "{", "}", "#", "&", "*", "!",
    "!!int ", "|", "- ", "? ", "/", "@", "%", ".", "é", "\u{feff}",
];

fn planted() -> [(&'static str, String); 2] {
    [("c.yaml", YAML.replace("SECRET", SECRET)), ("c.toml", TOML.replace("SECRET", SECRET))]
}

#[test]
fn a_loaded_configuration_prints_no_secret() {
    for (name, text) in planted() {
        assert!(!format!("{:?}", load(name, text).unwrap()).contains(SECRET));
    }
}

#[test]
fn a_misplaced_secret_is_not_quoted() {
    for (text, expected) in [
        (top("interval: SECRET"), "expected a duration"),
        (top("alerts: SECRET"), "expected keys and values"),
        (top("alerts: 'a, expected SECRET'"), "alerts: expected keys and values"),
        (top("listen: SECRET"), "listen: expected an IP address"),
        (top("alerts: {min_severity: SECRET}"), "min_severity: expected info"),
        (top("alerts: {labels: {'ops:SECRET': x}}"), "alerts.labels.(a key): a label's name"),
        (top("alerts: {SECRET: a, SECRET: b}"), "duplicate key"),
        (top("timeout: 'SECRET"), "invalid YAML"),
        ("SECRET".to_owned(), "expected keys and values"),
        (clickhouse("discovery: {dns: SECRET}"), "dns: expected true or false"),
        (clickhouse("discovery: {port: SECRET}"), "port: expected a number"),
        (clickhouse("password: !a SECRET"), "put quotes"),
        (clickhouse("password: @SECRET"), "put quotes"),
        (top("external_url: https://ops:SECRET@host"), "must not hold credentials"),
        (urls("http://ch1:8123/?password=SECRET"), "must not have a query"),
        (urls("http://ops:123/SECRET@ch1"), "%2F"),
        (urls("http://ops:SECRET@ch1:9000"), "native port"),
        (clickhouse("password: !SECRET"), "put quotes"),
        (clickhouse("password: *SECRET"), "put quotes"),
        (clickhouse("password: !!int SECRET"), "put quotes"),
        (clickhouse("password: {SECRET}"), "put it in quotes"),
        (clickhouse("password_file: SECRET"), "cannot read"),
        (clickhouse("password_env: SECRET"), "is not set"),
        ("clusters: {name: a, clickhouse: {password: a,SECRET}}".to_owned(), "not shown"),
    ] {
        assert_refused(yaml(&text.replace("SECRET", SECRET)), expected);
    }
    assert_refused(load("c.toml", format!("{MINIMAL_TOML}password = {SECRET}")), "invalid TOML at line 5");
}

#[test]
fn a_number_is_not_quoted_either() {
    const DIGITS: &str = "424242";
    for text in [
        top("alerts: DIGITS"),
        urls("DIGITS"),
        clickhouse("password: DIGITS"),
        clickhouse("password: 9999999999999DIGITS"),
        clickhouse("discovery: {port: DIGITS}"),
    ] {
        let message = yaml(&text.replace("DIGITS", DIGITS)).unwrap_err().to_string();
        assert!(!message.contains(DIGITS), "{message}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(9917),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn slips_of_the_hand_reveal_no_secret(
        edits in prop::collection::vec((any::<Index>(), 0..3_usize, select(SLIPS)), 1..4),
    ) {
        for (name, text) in planted() {
            let mut characters: Vec<char> = text.chars().collect();
            for (place, removed, typed) in &edits {
                let start = place.index(characters.len());
                let end = characters.len().min(start + removed);
                characters.splice(start..end, typed.chars());
            }
            if let Err(error) = load(name, String::from_iter(characters)) {
                let message = format!("{error:#}");
                prop_assert!(!message.contains(SECRET), "{}", message);
            }
        }
    }

    #[test]
    fn noise_is_refused_by_file_name(
        bytes in prop::collection::vec(any::<u8>(), 0..64),
        symbols in prop::collection::vec(select(SLIPS), 0..24),
    ) {
        for name in ["c.yaml", "c.toml"] {
            assert_refused(load(name, &bytes), name);
            assert_refused(load(name, symbols.concat()), name);
        }
    }
}
