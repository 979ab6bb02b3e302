"""Writes the Grafana dashboards, so that the SDK's types check them against Grafana's schema.

Two rules shape every query. Series are merged by what they describe before any sum, so that two
daemons watching one cluster count once. And a count of faults is a green 0 only while everything
is seen.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

Panel = stat.Panel | table.Panel | timeseries.Panel

SOURCE = model.DataSourceRef(type_val="prometheus", uid="${datasource}")
IN_CLUSTER = 'clickhouse_cluster=~"$cluster"'
IN_TABLE = f'{IN_CLUSTER}, database=~"$database", table=~"$table"'
# The empty alternative keeps the alerts about servers, ensembles and stores.
AROUND_TABLE = f'{IN_CLUSTER}, database=~"$database|", table=~"$table|"'

CLUSTER = "clickhouse_cluster"
TABLE = f"{CLUSTER}, database, table, zookeeper_path, ensemble"
REPLICA = f"{TABLE}, replica"
SERVER = f"{CLUSTER}, server"
STORE = f"{CLUSTER}, store"
MEMBER = f"{CLUSTER}, ensemble, member"
COLLECTOR = f"{CLUSTER}, collector, target"
ALERT = f"alert, severity, state, inhibited_by, {REPLICA}, server, sender, store, target"


def gauge(metric: str, by: str, also: str = "", merge: str = "max") -> str:
    """One series for each subject, however many daemons report it."""
    scope = IN_TABLE if "table" in by else IN_CLUSTER
    return f"{merge} by ({by}) ({metric}{{{scope}{also and ', ' + also}}})"


def rate(metric: str, by: str) -> str:
    return f"max by ({by}) (rate({metric}{{{IN_CLUSTER}}}[$__rate_interval]))"


def replica(name: str, merge: str = "max") -> str:
    return gauge(f"clickhouse_replica_{name}", REPLICA, merge=merge)


def of_daemon(expr: str) -> str:
    """Keeps the daemons that watch a chosen cluster, for metrics that name no cluster."""
    return f"{expr} and on (job, instance) replwatch_collector_up{{{IN_CLUSTER}}}"


def kinds(**exprs: str) -> str:
    """Several metrics as one query, told apart by the label `kind`."""
    return " or ".join(f'label_replace({e}, "kind", "{k}", "", "")' for k, e in exprs.items())


# 1 while every collector works. A cluster whose daemons died stays for an hour, as 0.
SEEN = (
    f"min by ({CLUSTER}) ({gauge('replwatch_collector_up', COLLECTOR)})"
    f" or 0 * max by ({CLUSTER}) (last_over_time(replwatch_collector_up{{{IN_CLUSTER}}}[1h]))"
)
ALERTS = f"max by ({ALERT}) (replwatch_alert{{{AROUND_TABLE}}})"
FIRING = f'max by ({ALERT}) (replwatch_alert{{{AROUND_TABLE}, state="firing", severity!="info"}})'


def query(expr: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id("A").datasource(SOURCE).expr(expr)


def legend(labels: str) -> str:
    return " ".join("{{" + label + "}}" for label in labels.split(", "))


def tile(title: str, about: str, target: prometheus.Dataquery) -> stat.Panel:
    """A stat of the present instant, so that no value outlives its source. Unknown is orange."""
    return (
        stat.Panel()
        .title(title)
        .description(about)
        .with_target(target.instant())
        .height(4)
        .no_value("Unknown")
        .color_mode(style.BigValueColorMode.BACKGROUND)
        .graph_mode(style.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["last"]))
        .thresholds(colours())
    )


def colours(*steps: model.Threshold) -> dashboard.ThresholdsConfig:
    config = dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE)
    return config.steps([model.Threshold(color="orange"), *steps])


def tally(title: str, about: str, faults: str, witness: str = "") -> Panel:
    """Sums `faults`. With none: 0 if all is seen, else -1, or nothing if `witness` is absent."""
    expr = f"sum({faults}) > 0 or 0 * count({witness or faults}) + min({SEEN}) - 1"
    return (
        tile(title, f"{about} Unknown if none was found while a collector fails.", query(expr))
        .unit("short")
        .thresholds(colours(model.Threshold(0, "green"), model.Threshold(1, "red")))
        .mappings([model.ValueMap({"-1": model.ValueMappingResult("Unknown", "orange")})])
    )


def states(title: str, about: str, expr: str, by: str, one: str, zero: str, good: int = 1) -> Panel:
    """A word for each subject, so that colour is not the only signal."""
    words = {
        str(value): model.ValueMappingResult(word, "green" if value == good else "red")
        for value, word in enumerate([zero, one])
    }
    return (
        tile(title, about, query(expr).legend_format(legend(by)))
        .text_mode(style.BigValueTextMode.VALUE_AND_NAME)
        .mappings([model.ValueMap(words)])
    )


def graph(title: str, about: str, expr: str, by: str, unit: str = "short") -> Panel:
    return (
        timeseries.Panel()
        .title(title)
        .description(about)
        .with_target(query(expr).range().legend_format(legend(by)))
        .height(8)
        .unit(unit)
        .axis_soft_min(0)
        .no_value("Nothing reported: none, or not seen")
        .legend(common.VizLegendOptions().show_legend(True).placement(style.LegendPlacement.BOTTOM))
    )


def listing(title: str, about: str, expr: str, value: str = "", unit: str = "short") -> Panel:
    """A row for each series, with its value under the heading `value`, if one is given."""
    columns = {
        "excludeByName": {"Time": True, "Value": not value},
        "renameByName": {"Value": value or "Value"},
    }
    url = (
        "/d/replwatch-table?${__url_time_range}&${datasource:queryparam}"
        "&var-cluster=${__data.fields.clickhouse_cluster:percentencode}"
        "&var-database=${__data.fields.database:percentencode}"
        "&var-table=${__data.fields.table:percentencode}"
    )
    link = dashboard.DashboardLink("Open this table").url(url).build()
    return (
        table.Panel()
        .title(title)
        .description(about)
        .with_target(query(expr).instant().format(PromQueryFormat.TABLE))
        .with_transformation(model.DataTransformerConfig("organize", options=columns))
        .height(8)
        .filterable(True)
        .no_value("Nothing reported: none, or not seen")
        .override_by_field_type("string", [model.DynamicConfigValue("noValue", "-")])
        .override_by_field_type("number", [model.DynamicConfigValue("unit", unit)])
        .override_by_name("table", [model.DynamicConfigValue("links", [link])])
    )


class AlertMarks(model.AnnotationQuery):
    """Adds the Prometheus data source's own keys, which the dashboard schema leaves open."""

    def to_json(self) -> dict[str, object]:
        return super().to_json() | {"titleFormat": "{{alert}}", "tagKeys": f"{CLUSTER},severity"}


def variable(name: str, values: str, offer_all: bool = True) -> dashboard.QueryVariable:
    choice = (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({values})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
        .multi(True)  # Grafana escapes a value for a regular expression only if this is set.
    )
    everything = model.VariableOption(text="All", value="$__all")
    return choice.include_all(True).all_value(".*").current(everything) if offer_all else choice


def board(name: str, title: str, about: str, lines: Sequence[Sequence[Panel]]) -> model.Dashboard:
    """Lays out each of `lines` across the page, below one that says how much can be seen."""
    tables = f'clickhouse_replica_active{{{IN_CLUSTER}, database=~"$database"}}, table'
    databases = f"clickhouse_replica_active{{{IN_CLUSTER}}}, database"
    page = (
        dashboard.Dashboard(f"replwatch / {title}")
        .uid(f"replwatch-{name}")
        .description(about)
        .tags(["replwatch"])
        .time("now-3h", "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
        )
        .with_variable(variable("cluster", f"replwatch_collector_up, {CLUSTER}"))
        .with_variable(variable("database", databases, offer_all=name != "table"))
        .with_variable(variable("table", tables, offer_all=name != "table"))
        .link(
            dashboard.DashboardLink("replwatch")
            .type(model.DashboardLinkType.DASHBOARDS)
            .tags(["replwatch"])
            .include_vars(True)
            .keep_time(True)
        )
    )
    number = 0
    for line in [headline(), *lines]:
        for panel in line:
            number += 1
            page.with_panel(panel.id(number).datasource(SOURCE).span(24 // len(line)))
    built = page.build()
    marks = f"max by ({CLUSTER}, alert, severity) ({FIRING})"
    built.annotations = model.AnnotationContainer(
        [AlertMarks("Firing alerts", SOURCE, icon_color="red", expr=marks)]
    )
    return built


# fmt: off
def headline() -> list[Panel]:
    return [
        states("Visibility", "Whether every collector of the cluster works. If not, the other "
               "panels may miss faults.", SEEN, CLUSTER, "All seen", "Not all seen"),
        states("Daemons", "Whether Prometheus can scrape each daemon.",
               'up{job="replwatch"}', "instance", "Up", "Down"),
        tally("Firing alerts", "Warning and critical alerts that nothing inhibits.", FIRING, SEEN),
    ]


def fleet() -> model.Dashboard:
    def worst(name: str, merge: str = "max") -> str:
        return f"{merge} by ({CLUSTER}) ({replica(name, merge)})"

    return board("fleet", "Fleet overview", "What is wrong now, in every cluster.", [
        [tally("Servers down", "Servers that answer no daemon.",
               f"1 - {gauge('clickhouse_server_up', SERVER)}"),
         tally("Read-only replicas", "Replicas that refuse writes.", replica("readonly")),
         tally("Inactive replicas", "Registered, with no is_active.", f"1 - {replica('active')}"),
         tally("Lost replicas", "Replicas with is_lost=1.", replica("lost"))],
        [tally("Schema drift", "Tables, views and databases that differ within a shard.",
               gauge("clickhouse_schema_drift", f"{SERVER}, database, table"), SEEN),
         tally("Overlapping shards", "Distributed tables that return the same rows twice.",
               gauge("clickhouse_schema_shards_overlap", f"{CLUSTER}, database, table"), SEEN)],
        [listing("Alerts", "Pending, firing and inhibited alerts.", ALERTS)],
        [graph("Worst delay", "The most delayed replica of each cluster.",
               worst("delay_seconds"), CLUSTER, "s"),
         graph("Queue entries", "Summed over the replicas that were seen.",
               f"sum by ({CLUSTER}) ({replica('queue_entries')})", CLUSTER),
         graph("Least log headroom", "Entries left before an inactive replica is marked lost.",
               worst("log_headroom_entries", "min"), CLUSTER)],
        [listing("Oldest queue entries", "The 20 replicas whose oldest entry has waited longest.",
                 f"topk(20, {replica('queue_oldest_entry_age_seconds')})", "Age", "s"),
         listing("Most delayed replicas", "The 20 furthest behind. Only inserts count as delay.",
                 f"topk(20, {replica('delay_seconds')})", "Delay", "s")],
        [graph("Server errors", "Replication and storage codes in system.errors.",
               rate("clickhouse_server_errors_total", f"{SERVER}, error"), "server, error", "ops"),
         graph("Clock skew", "Each server's clock against the daemon's.",
               gauge("clickhouse_server_clock_skew_seconds", SERVER), SERVER, "s")],
        [graph("Distributed queues", "Acknowledged inserts that wait to be sent, or are broken.",
               gauge("clickhouse_server_distributed_files", f"{SERVER}, kind"), "server, kind")],
        [graph("Free disk space", "Local disks. Remote ones tell no space.",
               gauge("clickhouse_server_disk_free_bytes", f"{SERVER}, disk", merge="min"),
               "server, disk", "bytes"),
         listing("Nearest to too many parts", "Inserts are refused at 100%. Reported from 10%.",
                 f"topk(20, {replica('part_limit_ratio')})", "Of the limit", "percentunit")],
        [listing("Servers", "The servers that answer, with their versions and macros.",
                 gauge("clickhouse_server_info", f"{SERVER}, version, shard, replica")),
         graph("Uptime", "A fall is a restart.",
               gauge("clickhouse_server_uptime_seconds", SERVER), SERVER, "s")],
    ])


def one_table() -> model.Dashboard:
    who = "zookeeper_path, ensemble, replica"
    return board("table", "Table", "One table's replicas, queue and log headroom.", [
        [states("Activity", "Whether each registered replica has is_active.",
                replica("active"), who, "Active", "Inactive"),
         states("Loss", "is_lost, which is also 1 while a new replica clones.",
                replica("lost"), who, "Lost", "Not lost", good=0)],
        [states("Writes", "A replica whose server does not answer is not listed.",
                replica("readonly"), who, "Read-only", "Writable", good=0),
         states("Session", "The replica's session with the ensemble.",
                replica("session_expired"), who, "Expired", "Alive", good=0)],
        [listing("Alerts", "Alerts on this table, and on its cluster as a whole.", ALERTS)],
        [tally("Rows that differ", "Rows that a replica lacks, or has in parts that differ.",
               gauge("clickhouse_replica_diverged_rows", f"{REPLICA}, cause"),
               gauge("clickhouse_table_last_verified_timestamp_seconds", TABLE)),
         listing("Last verified", "Time since a comparison of the replicas came to a verdict.",
                 f"time() - {gauge('clickhouse_table_last_verified_timestamp_seconds', TABLE)}",
                 "Age", "s")],
        [graph("Delay", "Only pending inserts count, so a stuck merge shows 0.",
               replica("delay_seconds"), who, "s"),
         graph("Log headroom", "Entries left before an inactive replica is marked lost.",
               replica("log_headroom_entries", "min"), who),
         graph("Leaders", "With no leader, nothing assigns merges or trims the log.",
               f"sum by ({TABLE}) ({replica('leader')})", "zookeeper_path, ensemble")],
        [graph("Queue entries", "Work that each replica has yet to do.",
               replica("queue_entries"), who),
         graph("Oldest queue entry", "Age alone does not make an entry stuck.",
               replica("queue_oldest_entry_age_seconds"), who, "s"),
         graph("Queue by kind", "Inserts, merges and mutations; reported only above 0.",
               gauge("clickhouse_replica_queue_kind_entries", f"{REPLICA}, kind"), f"{who}, kind")],
        [graph("Failing queue entries", "By cause; reported only above 0.",
               gauge("clickhouse_replica_queue_failing_entries", f"{REPLICA}, cause"),
               f"{who}, cause"),
         graph("Unfinished mutations", "Reported only above 0.",
               replica("unfinished_mutations"), who),
         graph("Lost and broken parts", "Lost parts were replaced by empty ones. Broken parts were "
               "detached.", kinds(lost=gauge("clickhouse_table_lost_parts", TABLE),
                                  broken=replica("broken_parts")), f"{who}, kind")],
        [graph("Rows on disk and in no query", "Each server's tables that failed to load, and "
               "1 for a table that lacks rows which ClickHouse itself detached.",
               kinds(not_loaded=gauge("clickhouse_server_tables_not_loaded", f"{CLUSTER}, server"),
                     detached=gauge("clickhouse_table_rows_detached", TABLE)),
               "server, database, table, kind")],
    ])


def storage() -> model.Dashboard:
    def locks(name: str, by: str = TABLE) -> str:
        return gauge(f"clickhouse_zero_copy_{name}", by)

    def store(name: str, by: str = STORE) -> str:
        return gauge(f"clickhouse_object_store_{name}", by)

    def disk(name: str) -> str:
        return rate(f"clickhouse_server_object_store_{name}_total", f"{SERVER}, operation")

    stale, operation = locks("stale_locks", f"{TABLE}, cause"), "server, operation"
    missing = f"sum by ({STORE}) ({store('missing_objects', f'{STORE}, database, table')})"
    verdicts = kinds(all=locks("locks"), stale=stale, suspect=locks("suspect_locks"),
                     unexplained=locks("unexplained_locks"))
    return board("storage", "Zero-copy and object stores", "Locks, and the objects behind them.", [
        [tally("Missing locks", "A peer can delete objects that these replicas still use.",
               locks("missing_locks")),
         tally("Stale locks", "They pin objects that nothing uses.", stale, locks("locks")),
         states("Stores", "The daemon's probe. Its route and credentials are not ClickHouse's.",
                store("up"), STORE, "Up", "Down"),
         states("Bucket versioning", "Without it, a deleted object cannot be brought back.",
                store("versioned"), STORE, "On", "Off")],
        [graph("Locks by verdict", "The owner of an unexplained lock may be out of sight. A "
               "suspect lock turns stale after the grace period.",
               f"sum by ({CLUSTER}, kind) ({verdicts})", f"{CLUSTER}, kind"),
         listing("Stale locks by table", "`replwatch locks` lists each one.", stale, "Locks")],
        [graph("Disk requests", "ClickHouse's own requests to S3.",
               disk("requests"), operation, "reqps"),
         graph("Disk errors", "The share of those requests that fail.",
               f"{disk('errors')} / {disk('requests')}", operation, "percentunit"),
         graph("Disk latency", "The mean time of those requests.",
               f"{disk('request_seconds')} / {disk('requests')}", operation, "s")],
        [graph("Probe duration", "How long the daemon's probe takes.",
               store("probe_duration_seconds"), STORE, "s"),
         graph("Probe errors", "Failed probes, by cause.",
               rate("clickhouse_object_store_probe_errors_total", f"{STORE}, cause"),
               "store, cause", "ops")],
        [graph("Sampled and missing objects", "Objects behind active parts that were checked, and "
               "those that are gone or have the wrong size.",
               kinds(sampled=store("sampled_objects"), missing=missing), f"{STORE}, kind"),
         graph("Orphaned objects", "Objects that no replica references. Needs the data scan.",
               store("orphaned_objects"), STORE),
         graph("Orphaned bytes", "The size of those objects.",
               store("orphaned_bytes"), STORE, "bytes")],
        [graph("HDFS missing blocks", "Blocks with no live copy.",
               store("hdfs_missing_blocks"), STORE),
         graph("HDFS dead DataNodes", "As the NameNode counts them.",
               store("hdfs_dead_datanodes"), STORE),
         graph("HDFS safe mode", "In safe mode, HDFS refuses writes.",
               store("hdfs_safe_mode"), STORE, "bool_on_off")],
    ])


def ensemble() -> model.Dashboard:
    def member(name: str, by: str = MEMBER) -> str:
        return gauge(f"clickhouse_keeper_{name}", by)

    age = gauge("replwatch_collector_last_success_timestamp_seconds", COLLECTOR)
    reads = rate("replwatch_znode_reads_total", f"{CLUSTER}, ensemble, instance")
    return board("ensemble", "Ensemble and daemon", "ZooKeeper or Keeper, and replwatch itself.", [
        [states("Members", "Needs zookeeper.hosts in the configuration.",
                member("up"), MEMBER, "Up", "Down"),
         states("Server sessions", "Whether each server has a working session.",
                gauge("clickhouse_server_keeper_session_up", f"{SERVER}, ensemble"),
                "server, ensemble", "Up", "Down")],
        [listing("Roles", "Each member's role.", f"{member('role', f'{MEMBER}, role')} == 1"),
         graph("Synced followers", "Reported by the leader alone.",
               member("synced_followers"), MEMBER)],
        [graph("Latency", "How long each server now waits for a request to its ensemble.",
               f"{rate('clickhouse_server_keeper_wait_seconds_total', SERVER)}"
               f" / {rate('clickhouse_server_keeper_requests_total', SERVER)}", SERVER, "s"),
         graph("Outstanding requests", "Requests waiting at each member.",
               member("outstanding_requests"), MEMBER),
         graph("Znodes", "The size of each member's tree.", member("znodes"), MEMBER)],
        [graph("Data size", "Steady growth on a steady fleet is a leak. Needs mntr.",
               member("data_bytes"), MEMBER, "bytes"),
         graph("File descriptors", "The share of each member's limit in use. Needs mntr.",
               f"{member('open_descriptors')} / {member('descriptor_limit')}",
               MEMBER, "percentunit"),
         graph("Largest directories", "The most children that any table has in each.",
               gauge("clickhouse_ensemble_largest_directory_znodes", f"{CLUSTER}, ensemble, kind"),
               f"{CLUSTER}, ensemble, kind")],
        [states("Alertmanagers", "Whether each daemon can deliver alerts.",
                of_daemon("replwatch_alertmanager_up"), "instance, alertmanager", "Up", "Down"),
         states("Configuration", "After a failed reload, the previous one stays in force.",
                of_daemon("replwatch_config_last_reload_successful"), "instance",
                "Loaded", "Reload failed")],
        [listing("Collectors", "Whether each daemon's last poll of each target worked.",
                 gauge("replwatch_collector_up", f"{COLLECTOR}, instance"), "Up", "bool_yes_no"),
         listing("Age of the data", "Time since any daemon's last successful poll.",
                 f"time() - {age}", "Age", "s")],
        [graph("Poll duration", "The slowest target of each collector.",
               gauge("replwatch_collector_duration_seconds", f"{CLUSTER}, collector"),
               f"{CLUSTER}, collector", "s"),
         graph("Znode reads", "The load on each ensemble. Here two daemons do add up.",
               f"sum by ({CLUSTER}, ensemble) ({reads})", f"{CLUSTER}, ensemble", "rps")],
        [graph("Memory", "Each daemon's resident memory.",
               of_daemon("process_resident_memory_bytes"), "instance", "bytes"),
         graph("CPU", "Each daemon's use of one core.",
               of_daemon("rate(process_cpu_seconds_total[$__rate_interval])"),
               "instance", "percentunit"),
         graph("Tasks", "Live tasks. Steady growth on a steady fleet is a leak.",
               of_daemon("replwatch_tasks"), "instance"),
         listing("Versions", "Each daemon's version.",
                 f"max by (instance, version) ({of_daemon('replwatch_build_info')})")],
    ])
# fmt: on


def main() -> None:
    parser = argparse.ArgumentParser(description="Write the Grafana dashboards.")
    parser.add_argument("folder", type=Path)
    folder: Path = parser.parse_args().folder
    encoder = JSONEncoder(sort_keys=True, indent=2)
    for page in (fleet(), one_table(), storage(), ensemble()):
        (folder / f"{page.uid}.json").write_text(encoder.encode(page) + "\n")


if __name__ == "__main__":
    main()
