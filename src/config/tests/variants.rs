//! Files as people save them: each loads as the clean one does, or is refused with the cause.

use std::io::Write;
use std::os::fd::AsRawFd;

use super::{
    MINIMAL, MINIMAL_TOML, SECRET, Scratch, assert_refused, clickhouse, cluster, load, only_cluster, top,
    urls, yaml,
};

#[test]
fn these_load_as_the_clean_file() {
    let clean = yaml(MINIMAL).unwrap();
    let json =
        "{\n\t\"clusters\":[{\"name\":\"prod\",\"clickhouse\":{\"urls\":[\"http:\\/\\/ch1:8123\"]}}]\n}";
    for (name, text) in [
        ("c.yml", MINIMAL.to_owned()),
        ("C.YAML", format!("---\n{MINIMAL}")),
        ("no-extension", MINIMAL.to_owned()),
        ("json.conf", json.to_owned()),
        ("c.Toml", MINIMAL_TOML.to_owned()),
        ("bom.yaml", format!("\u{feff}{MINIMAL}")),
        ("bom.toml", format!("\u{feff}{MINIMAL_TOML}")),
        ("crlf.yaml", MINIMAL.replace('\n', "\r\n")),
        ("crlf.toml", MINIMAL_TOML.replace('\n', "\r\n")),
        ("tabs.toml", MINIMAL_TOML.replace('\n', "\n\t")),
        ("json.yaml", json.to_owned()),
        ("c.json", json.to_owned()),
        ("empty.yaml", cluster("zookeeper:\n    zero_copy: {}\n    object_stores:\nalerts:\n  rules:")),
        ("empty.toml", format!("{MINIMAL_TOML}[clusters.zookeeper]\n[alerts]\n")),
        ("one-string.yaml", urls("http://ch1:8123")),
        ("no-scheme.yaml", urls("ch1:8123")),
        ("repeated.yaml", urls("[http://ch1:8123, http://CH1:8123/]")),
        ("localhost.yaml", top("listen: localhost:9917")),
    ] {
        assert_eq!(load(name, text).unwrap(), clean, "{name}");
    }
}

#[test]
fn a_pipe_loads_with_paths_relative_to_the_working_directory() {
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(clickhouse("tls: {ca_file: src/config/tests/cert.pem}").as_bytes()).unwrap();
    drop(writer);
    let path = format!("/dev/fd/{}", reader.as_raw_fd());
    let config = crate::config::load(path.as_ref(), Vec::new()).unwrap();
    assert_eq!(config, yaml(&clickhouse("tls: {ca_file: cert.pem}")).unwrap());
}

#[test]
fn json_keeps_its_own_spellings() {
    let json =
        r#"{"clusters":{"name":"\ud83d\ude00","clickhouse":{"urls":"http://a","discovery":{"dns":true}}}}"#;
    let cluster = load("c.json", json.replace("\":", "\":\t")).unwrap().clusters.remove(0);
    assert_eq!((cluster.name.as_str(), cluster.clickhouse.discovery.dns), ("\u{1f600}", true));
}

#[test]
fn names_keep_their_case_and_dots() {
    let text =
        cluster("zookeeper: {auxiliary: {Logs.EU: {hosts: zk9}}}\nalerts: {labels: {Team: Data, on: no}}");
    let config = yaml(&text).unwrap();
    assert!(config.clusters[0].zookeeper.auxiliary.contains_key("Logs.EU"));
    assert_eq!((config.alerts.labels["Team"].as_str(), config.alerts.labels["on"].as_str()), ("Data", "no"));
}

#[test]
fn other_encodings_are_named() {
    let utf16: Vec<u8> = format!("\u{feff}{MINIMAL}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_refused(load("c.yaml", utf16), "UTF-16");
    assert_refused(load("c.yaml", b"# caf\xe9\n"), "save it as UTF-8");
}

#[test]
fn a_tab_in_yaml_is_named() {
    assert_refused(yaml(&MINIMAL.replace("      urls", "\turls")), "indented with a tab");
}

#[test]
fn curly_quotes_are_refused_in_a_pattern_and_kept_in_a_password() {
    assert_refused(yaml(&cluster("tables: {exclude: [“logs.*”]}")), "tables.exclude: is in curly quotes");
    let password = only_cluster(&clickhouse("password: “a”")).clickhouse.password;
    assert_eq!(password.unwrap().expose(), "“a”");
}

#[test]
fn a_numeric_password_is_never_respelled() {
    for (written, meant) in [("007", "007"), ("no", "no"), ("1_000", "1_000"), ("'1e3'", "1e3"), ("''", "")] {
        let password = only_cluster(&clickhouse(&format!("password: {written}"))).clickhouse.password;
        assert_eq!(password.unwrap().expose(), meant);
    }
    for written in ["1e3", "1234", "0x1F", "1.10", "True", "null", "#abc", "&abc"] {
        assert_refused(yaml(&clickhouse(&format!("password: {written}"))), "put it in quotes");
    }
    assert_refused(load("c.toml", format!("{MINIMAL_TOML}password = 1e3")), "put it in quotes");
    assert_refused(load("c.toml", format!("{MINIMAL_TOML}password = 07:32:00.500")), "put it in quotes");
}

#[test]
fn a_secret_file_loses_its_bom_and_line_ending_only() {
    let scratch = Scratch::new();
    scratch.write("etc/secrets/password", format!("\u{feff} {SECRET} \r\n"));
    let config = scratch.load("etc/c.yaml", clickhouse("password_file: secrets/password")).unwrap();
    assert_eq!(config.clusters[0].clickhouse.password, Some(format!(" {SECRET} ").into()));
}

#[test]
fn credentials_move_out_of_a_clickhouse_url() {
    let servers = only_cluster(&urls("'https://ops:a%40b+c&d=e@ch1:8443'")).clickhouse;
    assert_eq!(servers.user, "ops");
    assert_eq!(servers.password.unwrap().expose(), "a@b+c&d=e");
    assert_eq!(servers.urls[0].url.as_str(), "https://ch1:8443/");
    assert_eq!(servers.urls[0].as_configured, "https://ch1:8443");
}

#[test]
fn a_zookeeper_connect_string_is_split() {
    let ensemble = only_cluster(&cluster("zookeeper: {hosts: 'zk1:2182, zk2,[::1]:2181,zk2:2181/ch/prod/'}"));
    assert_eq!(ensemble.zookeeper.default.hosts, ["zk1:2182", "zk2:2181", "[::1]:2181"]);
    assert_eq!(ensemble.zookeeper.default.chroot.as_deref(), Some("/ch/prod"));
}

#[test]
fn yaml_merges_share_settings() {
    let config = yaml(
        "clusters:
          - {name: a, clickhouse: &shared {urls: 'http://a', user: ops}}
          - {name: b, clickhouse: {<<: *shared, urls: 'http://b'}}",
    )
    .unwrap();
    assert_eq!(config.clusters[1].clickhouse.user, "ops");
    assert_eq!(config.clusters[1].clickhouse.urls[0].label(), "b:80");
}
