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

pub struct Scrape {
    pub text: String,
    pub samples: BTreeMap<(String, Labels), f64>,
}

impl Scrape {
    pub fn of(metrics: &Metrics) -> Self {
        Self::parse(metrics.render())
    }

    pub fn parse(text: String) -> Self {
        let mut samples = BTreeMap::new();
        let mut types = BTreeSet::new();
        let mut label_names = BTreeMap::new();
        for line in text.split('\n').filter(|line| !line.is_empty()) {
            if let Some(declared) = line.strip_prefix("# TYPE ") {
                assert!(types.insert(declared.split(' ').next()), "second {line}");
            }
            if line.starts_with('#') {
                continue;
            }
            let (name, labels, value) =
                parse_line(line).unwrap_or_else(|| panic!("malformed: {line}"));
            let names: Vec<String> = labels.keys().cloned().collect();
            if name.contains("http_") {
                assert_eq!(
                    label_names.entry(name.clone()).or_insert(names.clone()),
                    &names,
                    "{line}"
                );
            }
            assert!(samples.insert((name, labels), value).is_none(), "duplicate: {line}");
        }
        Self { text, samples }
    }

    /// The series of `name` that have all the labels in `filter`, written as `a=b c=d`.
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
                pairs
                    .clone()
                    .all(|(key, value)| labels.get(key).is_some_and(|found| found == value))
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
            self.select(name, "").map(|(labels, _)| labels[label].clone()).collect();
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

fn parse_line(line: &str) -> Option<(String, Labels, f64)> {
    let (name, mut rest) = line.split_at(line.find(['{', ' '])?);
    let mut labels = Labels::new();
    while rest.starts_with(['{', ',']) {
        let (key, quoted) = rest[1..].split_once("=\"")?;
        let mut value = String::new();
        let mut characters = quoted.chars();
        loop {
            value.push(match characters.next()? {
                '"' => break,
                '\\' => match characters.next()? {
                    'n' => '\n',
                    escaped @ ('\\' | '"') => escaped,
                    _ => return None,
                },
                plain => plain,
            });
        }
        let valid = key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        (valid && labels.insert(key.to_owned(), value).is_none()).then_some(())?;
        rest = characters.as_str();
    }
    let value = rest.strip_prefix(if labels.is_empty() { " " } else { "} " })?;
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
