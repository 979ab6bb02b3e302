//! Writes families in Prometheus's text format. The encoder accepts duplicate series, so they are caught here.

use std::collections::HashSet;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use prometheus::TextEncoder;
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};

use crate::base::labels::{CLUSTER, Pairs, identity};
use crate::base::limits;
use crate::cluster_report::ClusterReport;

/// Series are encoded this many at a time, so that a large family is never held whole.
const SERIES_AT_A_TIME: usize = 1000;

pub struct Exposition<'a> {
    clusters: &'a [ClusterReport<'a>],
    sink: Sink,
}

struct Sink {
    gzip: GzEncoder<Vec<u8>>,
    series: usize,
    #[cfg(test)]
    families: Vec<[String; 3]>,
}

/// Takes one family's series.
pub struct Series<'a> {
    sink: &'a mut Sink,
    family: MetricFamily,
    cluster: &'a str,
    seen: HashSet<u64>,
    has_header: bool,
}

impl<'a> Exposition<'a> {
    pub fn new(clusters: &'a [ClusterReport<'a>]) -> Self {
        let sink = Sink {
            gzip: GzEncoder::new(Vec::new(), Compression::fast()),
            series: 0,
            #[cfg(test)]
            families: Vec::new(),
        };
        Self { clusters, sink }
    }

    /// `fill` runs for each cluster, whose label is added to its series.
    pub fn gauge(&mut self, name: &str, help: &str, fill: impl Fn(&ClusterReport<'_>, &mut Series<'_>)) {
        self.per_cluster(MetricType::GAUGE, name, help, &fill);
    }

    pub fn counter(&mut self, name: &str, help: &str, fill: impl Fn(&ClusterReport<'_>, &mut Series<'_>)) {
        self.per_cluster(MetricType::COUNTER, name, help, &fill);
    }

    /// A gauge that belongs to no cluster.
    pub fn own_gauge(&mut self, name: &str, help: &str, fill: impl FnOnce(&mut Series<'_>)) {
        let mut series = Series::new(&mut self.sink, MetricType::GAUGE, name, help);
        fill(&mut series);
        series.flush();
    }

    pub fn ready_made(&mut self, families: &[MetricFamily]) {
        let text = TextEncoder::new().encode_to_string(families).unwrap_or_default();
        let _ = self.sink.gzip.write_all(text.as_bytes());
    }

    fn per_cluster(
        &mut self,
        kind: MetricType,
        name: &str,
        help: &str,
        fill: &dyn Fn(&ClusterReport<'_>, &mut Series<'_>),
    ) {
        let mut series = Series::new(&mut self.sink, kind, name, help);
        for cluster in self.clusters {
            series.cluster = cluster.view.cluster();
            fill(cluster, &mut series);
        }
        series.flush();
    }

    /// The name, type and help of every family so far, with or without series.
    #[cfg(test)]
    pub fn families(&self) -> &[[String; 3]] {
        &self.sink.families
    }

    /// The gzipped text, and how many series were left out.
    pub fn finish(self) -> (Vec<u8>, usize) {
        (self.sink.gzip.finish().unwrap_or_default(), self.sink.series.saturating_sub(limits::SERIES))
    }
}

impl<'a> Series<'a> {
    fn new(sink: &'a mut Sink, kind: MetricType, name: &str, help: &str) -> Self {
        #[cfg(test)]
        sink.families.push([name.to_owned(), format!("{kind:?}").to_lowercase(), help.to_owned()]);
        let mut family = MetricFamily::default();
        family.set_name(name.to_owned());
        family.set_help(help.to_owned());
        family.set_field_type(kind);
        Self { sink, family, cluster: "", seen: HashSet::new(), has_header: false }
    }

    pub fn add(&mut self, labels: &Pairs<'_>, value: f64) {
        let labels = [(CLUSTER, self.cluster)]
            .into_iter()
            .chain(labels.iter().copied())
            .filter(|(_, value)| !value.is_empty());
        if !self.seen.insert(identity("", labels.clone())) {
            return;
        }
        self.sink.series += 1;
        if self.sink.series > limits::SERIES {
            return;
        }
        let mut metric = Metric::from_label(labels.map(label_pair).collect());
        if self.family.get_field_type() == MetricType::COUNTER {
            let mut counter = Counter::default();
            counter.set_value(value);
            metric.set_counter(counter);
        } else {
            let mut gauge = Gauge::default();
            gauge.set_value(value);
            metric.set_gauge(gauge);
        }
        self.family.mut_metric().push(metric);
        if self.family.get_metric().len() == SERIES_AT_A_TIME {
            self.flush();
        }
    }

    /// Adds the value if it is known. What is not known is absent, never zero.
    pub fn add_known(&mut self, labels: &Pairs<'_>, value: Option<f64>) {
        if let Some(value) = value {
            self.add(labels, value);
        }
    }

    fn flush(&mut self) {
        // The encoder refuses only a family without series.
        let Ok(text) = TextEncoder::new().encode_to_string(std::slice::from_ref(&self.family)) else {
            return;
        };
        let header_lines = if std::mem::replace(&mut self.has_header, true) { 2 } else { 0 };
        let series = text.splitn(header_lines + 1, '\n').last().unwrap_or_default();
        // The sink is memory.
        let _ = self.sink.gzip.write_all(series.as_bytes());
        self.family.mut_metric().clear();
    }
}

fn label_pair((name, value): (&str, &str)) -> LabelPair {
    let mut pair = LabelPair::default();
    pair.set_name(name.to_owned());
    pair.set_value(value.to_owned());
    pair
}
