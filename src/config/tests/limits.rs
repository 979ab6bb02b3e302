use super::{MINIMAL, assert_refused, load, top, urls, yaml};
use crate::base::limits::SERVERS;
use crate::config::file::MAX_FILE_BYTES;
use crate::config::syntax::MAX_DEPTH;

#[test]
fn file_size() {
    let padded = |size: usize| format!("{MINIMAL}{}", "#".repeat(size - MINIMAL.len()));
    yaml(&padded(MAX_FILE_BYTES as usize)).unwrap();
    assert_refused(yaml(&padded(MAX_FILE_BYTES as usize + 1)), "limit of 1 MiB");
}

#[test]
fn a_stream_with_no_end() {
    assert_refused(crate::config::load("/dev/zero".as_ref(), Vec::new()), "limit of 1 MiB");
}

#[test]
fn nesting() {
    for depth in [MAX_DEPTH + 1, 400_000] {
        let lists = format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        assert_refused(yaml(&format!("a: {lists}")), "limit of 32 levels");
        assert_refused(yaml(&format!("{{\"a\": {lists}}}")), "limit of 32 levels");
        assert_refused(load("c.toml", format!("a = {lists}")), "limit of 32 levels");
    }
    assert_refused(yaml(&"- ".repeat(1000)), "limit of 32 levels");
    assert_refused(yaml("a: &a [*a]"), "invalid YAML at line 1");
    assert_refused(load("c.toml", format!("{}a = 1", "a.".repeat(MAX_DEPTH))), "limit of 32 levels");
}

#[test]
fn alias_expansion() {
    let levels =
        (1..10).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9)));
    assert_refused(
        yaml(&format!("a0: &a0 x\n{}", levels.collect::<String>())),
        "with aliases expanded, over the limit",
    );
    let long_text = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(100));
    assert_refused(yaml(&long_text), "with aliases expanded, over the limit");
}

#[test]
fn servers_in_a_cluster() {
    let list =
        |count: usize| urls(&(0..count).map(|n| format!("http://ch{n}:8123")).collect::<Vec<_>>().join(","));
    assert_eq!(yaml(&list(SERVERS)).unwrap().clusters[0].clickhouse.urls.len(), SERVERS);
    assert_refused(yaml(&list(SERVERS + 1)), "limit of 500 servers");
}

#[test]
fn durations() {
    assert_refused(yaml(&top("timeout: 9999999d")), "timeout: is over the limit");
}
