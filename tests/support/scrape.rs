//! A strict reader of the text format. Every scrape that a test reads is checked for duplicates.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use tower_meter::Metrics;

pub const REQUESTS: &str = "http_requests_total";
pub const DURATION_COUNT: &str = "http_request_duration_seconds_count";
pub const INCOMPLETE: &str = "http_requests_incomplete_total";
pub const IN_FLIGHT: &str = "http_requests_in_flight";
pub const OVERFLOW: &str = "http_metrics_overflow_total";

pub type Labels = BTreeMap<String, String>;

/// A label's value, which is empty if the series does not have the label.
pub fn value_of<'a>(labels: &'a Labels, label: &str) -> &'a str {
    labels.get(label).map_or("", String::as_str)
}

pub struct Scrape {
    pub text: String,
    pub samples: BTreeMap<(String, Labels), f64>,
}

impl Scrape {
    pub fn of(metrics: &Metrics) -> Self {
        Self::parse(metrics.render())
    }

    pub fn parse(text: String) -> Self {
        let mut rows = Vec::from_iter(samples_of(&text));
        let count = rows.len();
        // Comparing maps is slow in a debug build, and on sorted rows it is seldom needed.
        rows.sort_by_cached_key(|(name, labels, _)| {
            let mut key = name.clone();
            for (label, value) in labels {
                key = key + "\0" + label + "\0" + value;
            }
            key
        });
        let samples =
            BTreeMap::from_iter(rows.into_iter().map(|(name, labels, x)| ((name, labels), x)));
        assert_eq!(samples.len(), count, "a series is twice in\n{text}");
        Self { text, samples }
    }

    /// The series of `name` that have all the labels in `filter`, written as `a=b c=d`. As in
    /// Prometheus, `a=` matches a series without the label `a`.
    pub fn select<'a>(
        &'a self,
        name: &'a str,
        filter: &'a str,
    ) -> impl Iterator<Item = (&'a Labels, f64)> {
        let pairs = filter.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        self.samples
            .range((name.to_owned(), Labels::new())..)
            .take_while(move |((found, _), _)| found == name)
            .map(|((_, labels), value)| (labels, *value))
            .filter(move |(labels, _)| {
                pairs.clone().all(|(label, value)| value_of(labels, label) == value)
            })
    }

    pub fn sum(&self, name: &str, filter: &str) -> f64 {
        self.select(name, filter).map(|(_, value)| value).sum()
    }

    pub fn count(&self, name: &str, filter: &str) -> usize {
        self.select(name, filter).count()
    }

    pub fn values(&self, name: &str, label: &str) -> Vec<String> {
        let values: BTreeSet<_> =
            self.select(name, "").map(|(labels, _)| value_of(labels, label).to_owned()).collect();
        values.into_iter().collect()
    }

    /// There is such a series, and all such add up to `expected`.
    #[track_caller]
    pub fn has(&self, name: &str, filter: &str, expected: impl Into<f64>) -> &Self {
        let found = (self.count(name, filter) > 0).then(|| self.sum(name, filter));
        assert_eq!(found, Some(expected.into()), "{name} {filter} in\n{}", self.brief());
        self
    }

    #[track_caller]
    pub fn lacks(&self, name: &str, filter: &str) -> &Self {
        assert_eq!(self.count(name, filter), 0, "{name} {filter} in\n{}", self.brief());
        self
    }

    fn brief(&self) -> String {
        let lines =
            self.text.lines().filter(|line| !line.contains("_bucket") && !line.starts_with('#'));
        lines.take(80).collect::<Vec<_>>().join("\n")
    }
}

/// The name, labels and value on each line. Panics at a malformed line, or a second `TYPE` for a name.
pub fn samples_of(text: &str) -> impl Iterator<Item = (String, Labels, f64)> {
    let mut types = BTreeSet::new();
    text.split('\n').filter_map(move |line| {
        if let Some(declared) = line.strip_prefix("# TYPE ") {
            assert!(types.insert(declared.split(' ').next()), "second {line}");
        }
        let is_sample = !line.is_empty() && !line.starts_with('#');
        is_sample.then(|| parse_line(line).unwrap_or_else(|| panic!("malformed: {line}")))
    })
}

/// It walks the bytes by index, since `str`'s searches are several times slower in a debug build.
fn parse_line(line: &str) -> Option<(String, Labels, f64)> {
    let bytes = line.as_bytes();
    let byte = |at| if at < bytes.len() { Some(bytes[at]) } else { None };
    let mut at = 0;
    while !matches!(byte(at)?, b'{' | b' ') {
        at += 1;
    }
    let (name, mut labels) = (&line[..at], Labels::new());
    while matches!(byte(at)?, b'{' | b',') {
        at += 1;
        let start = at;
        while matches!(byte(at)?, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_') {
            at += 1;
        }
        let key = &line[start..at];
        (byte(at)? == b'=' && byte(at + 1)? == b'"').then_some(())?;
        at += 2;
        // What lies between `copied` and `at` has no escape, and has yet to be added to the value.
        let (mut value, mut copied) = (String::new(), at);
        loop {
            match byte(at)? {
                b'"' => break,
                b'\\' => {
                    value.push_str(&line[copied..at]);
                    value.push(match byte(at + 1)? {
                        b'n' => '\n',
                        escaped @ (b'\\' | b'"') => escaped.into(),
                        _ => return None,
                    });
                    at += 2;
                    copied = at;
                }
                _ => at += 1,
            }
        }
        value.push_str(&line[copied..at]);
        at += 1;
        labels.insert(key.to_owned(), value).is_none().then_some(())?;
    }
    let value = line[at..].strip_prefix(if labels.is_empty() { " " } else { "} " })?;
    Some((name.to_owned(), labels, value.parse().ok()?))
}

/// Waits for something that another task or process brings about.
pub async fn eventually<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(found) = check().await {
            return found;
        }
        assert!(Instant::now() < deadline, "timed out waiting for {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// The scrape once `requests` have been recorded and none is in flight.
pub async fn settled(metrics: &Metrics, requests: u32) -> Scrape {
    let scrape = eventually("requests to end", async || {
        let scrape = Scrape::of(metrics);
        (scrape.sum(REQUESTS, "") >= requests.into() && scrape.sum(IN_FLIGHT, "") == 0.0)
            .then_some(scrape)
    })
    .await;
    scrape.has(REQUESTS, "", requests).has("http_request_duration_seconds_count", "", requests);
    scrape
}
