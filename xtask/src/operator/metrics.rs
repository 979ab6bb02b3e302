//! Reads Prometheus's text format, independently of the code that writes it.

use std::collections::BTreeMap;

use super::Labels;

#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub value: f64,
}

impl Sample {
    /// Empty if the label is absent, as in PromQL.
    pub fn label(&self, name: &str) -> &str {
        self.labels.get(name).map_or("", String::as_str)
    }
}

/// One scrape.
#[derive(Clone, Debug)]
pub struct Metrics {
    pub samples: Vec<Sample>,
}

impl Metrics {
    pub fn parse(text: &str) -> Self {
        let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        let samples = lines.map(|line| parse_sample(line).unwrap_or_else(|| panic!("not a sample: {line}")));
        Self { samples: samples.collect() }
    }

    pub fn select(&self, name: &str, labels: &Labels) -> Vec<&Sample> {
        let matches = |sample: &&Sample| {
            sample.name == name && labels.iter().all(|&(label, value)| sample.label(label) == value)
        };
        self.samples.iter().filter(matches).collect()
    }

    pub fn values(&self, name: &str, labels: &Labels) -> Vec<f64> {
        self.select(name, labels).iter().map(|sample| sample.value).collect()
    }

    /// The value of the only such series, if there is one. Several are a panic.
    #[track_caller]
    pub fn value(&self, name: &str, labels: &Labels) -> Option<f64> {
        let samples = self.select(name, labels);
        assert!(samples.len() <= 1, "several series match {name} {labels:?}: {samples:#?}");
        samples.first().map(|sample| sample.value)
    }
}

fn parse_sample(line: &str) -> Option<Sample> {
    let (series, value) = line.rsplit_once(' ')?;
    let (name, mut rest) = series.split_once('{').unwrap_or((series, "}"));
    let mut labels = BTreeMap::new();
    while rest != "}" {
        let (label, quoted) = rest.split_once("=\"")?;
        let (text, after) = unquote(quoted)?;
        labels.insert(label.to_owned(), text);
        rest = after.trim_start_matches(',');
    }
    Some(Sample { name: name.to_owned(), labels, value: value.parse().ok()? })
}

/// Reads up to the closing quote, and returns the text and what follows.
fn unquote(quoted: &str) -> Option<(String, &str)> {
    let mut text = String::new();
    let mut characters = quoted.chars();
    loop {
        match characters.next()? {
            '"' => return Some((text, characters.as_str())),
            '\\' => text.push(characters.next().map(|escaped| if escaped == 'n' { '\n' } else { escaped })?),
            other => text.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_escaped_labels_and_bare_names() {
        let metrics = Metrics::parse("# HELP a b\na{t=\"x \\\"},\\\\\\n\",r=\"r1\"} 2\nbare 1e3\n");
        assert_eq!(metrics.value("a", &[("t", "x \"},\\\n"), ("r", "r1")]), Some(2.0));
        assert_eq!(metrics.value("a", &[("r", "r")]), None);
        assert_eq!(metrics.values("bare", &[]), [1000.0]);
    }
}
