//! The status page as a browser builds it. With `SCREENSHOTS=dir`, pictures of it are saved there.

use std::path::PathBuf;
use std::{env, fs};

use serde_json::json;
use xtask::{
    Browser, Cluster, Daemon, Operator, Reading, SHORT_LOG, Version, ZERO_COPY, bound_command, temp_dir,
    tools, wait_for_ok,
};

use crate::commands::succeed;

const LOST: &str = "ClickHouseReplicaLost";
const ESCAPED_NAME: &str = "&lt;script&gt;";

#[test]
#[ignore = "slow tier"]
fn the_status_page_shows_faults_keeps_names_as_text_and_loads_nothing_from_outside() {
    let cluster = Cluster::builder(&[Version::V25_8; 2]).minio().start();
    for (table, settings) in [("events", SHORT_LOG), ("orders", ZERO_COPY), ("users", ""), ("<script>", "")] {
        cluster.create_table(table, settings);
        cluster.insert(0, table, 1);
        cluster.sync(table);
    }
    cluster.minio().set_versioning(true);
    let mut operator = Operator::new(crate::binary(), &cluster, Reading::Direct);
    operator.watch_store(cluster.minio().store_config());
    for alert in [LOST, "ClickHouseNodeUnreachable"] {
        operator.rule(alert, json!({"for": "0s"}));
    }
    let daemon = operator.start_daemon();
    wait_for_ok("the daemon to see a healthy cluster", || {
        let report = daemon.findings();
        if report.is_quiet() { Ok(()) } else { Err(report) }
    });

    let healthy = dom(&daemon, "/");
    assert!(
        healthy.contains(ESCAPED_NAME) && healthy.contains("orders") && !healthy.contains(LOST),
        "{healthy}"
    );
    let found = dom(&daemon, "/?q=%3Cscript%3E");
    assert!(found.contains(ESCAPED_NAME) && !found.contains("table=users"), "{found}");
    let awkward = dom(&daemon, "/table?cluster=lab&database=d&table=%3Cscript%3E");
    assert!(awkward.contains(ESCAPED_NAME) && awkward.contains("r2"), "{awkward}");
    save_screenshots(&daemon, "/", "healthy");

    cluster.lose_replica(1, 0, "events");
    daemon.wait_alert(LOST, "firing", &[("table", "events")]);
    let broken = dom(&daemon, "/");
    assert!(broken.contains(LOST), "{broken}");
    let table_route = "/table?cluster=lab&database=d&table=events";
    let table = dom(&daemon, table_route);
    assert!(table.contains("r2") && table.to_lowercase().contains("lost"), "{table}");
    save_screenshots(&daemon, "/", "broken");
    save_screenshots(&daemon, table_route, "table");

    let scripts = |page: &str| page.matches("</script>").count();
    let own_scripts = scripts(&dom(&daemon, "/?q=no-such-table"));
    assert_eq!([scripts(&healthy), scripts(&found)], [own_scripts; 2], "a name became an element: {found}");
    assert_eq!(scripts(&awkward), scripts(&table), "a name became an element: {awkward}");
}

/// The document once loaded, which must name nothing to load from another host.
fn dom(daemon: &Daemon, route: &str) -> String {
    let page = browse(daemon, route, &["--dump-dom"]);
    assert!(page.contains("</body>") && page.contains("replwatch"), "{route} did not load: {page}");
    let links = page.split("<link ").skip(1).filter_map(|tag| tag.split('>').next()?.split_once("href=\""));
    let others =
        ["src=\"", "srcset=\"", "url(", "@import "].into_iter().flat_map(|mark| page.split(mark).skip(1));
    for address in links.map(|(_, address)| address).chain(others) {
        let address = address.trim_start_matches(['"', '\'']);
        assert!(!address.starts_with("http") && !address.starts_with("//"), "{route} loads {address:.100}");
    }
    page
}

fn save_screenshots(daemon: &Daemon, route: &str, name: &str) {
    let Some(dir) = env::var_os("SCREENSHOTS").map(PathBuf::from) else { return };
    fs::create_dir_all(&dir).unwrap();
    // Blink numbers its colour schemes from dark.
    for (look, scheme, size) in
        [("light", 1, "1280,1100"), ("dark", 0, "1280,1100"), ("phone", 1, "390,1700")]
    {
        let screenshot = format!("--screenshot={}", dir.join(format!("{name}-{look}.png")).display());
        let scheme = format!("--blink-settings=preferredColorScheme={scheme}");
        browse(daemon, route, &[&screenshot, &scheme, &format!("--window-size={size}"), "--hide-scrollbars"]);
    }
}

fn browse(daemon: &Daemon, route: &str, flags: &[&str]) -> String {
    let profile = temp_dir();
    let mut chromium = bound_command(tools::require("chromium", "chromium"));
    chromium.args(Browser::flags(profile.path())).args(flags);
    succeed(chromium.arg(format!("{}{route}", daemon.url)))
}
