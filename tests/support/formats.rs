//! Scrapes in every format, and a way to compare them.

use std::collections::BTreeMap;

use axum::{
    body::Bytes,
    http::{HeaderMap, Response, header::ACCEPT},
};
use http_body_util::BodyExt;
use tower_meter::{Metrics, metrics::with_local_recorder};

use super::{Labels, samples_of};

pub const TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";
pub const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
pub const PROTOBUF: &str =
    "application/vnd.google.protobuf; proto=io.prometheus.client.MetricFamily; encoding=delimited";

pub const TRACE_ID: &str = "0af7651916cd43dd8448eb211c80319c";
pub const TRACEPARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

/// Runs the `metrics` macros as the app.
pub fn record<T>(metrics: &Metrics, macros: impl FnOnce() -> T) -> T {
    with_local_recorder(&metrics.recorder(), macros)
}

pub async fn ask(metrics: &Metrics, accept: &str) -> Response<Bytes> {
    let headers = HeaderMap::from_iter([(ACCEPT, accept.parse().unwrap())]);
    let (head, body) = metrics.respond_to(&headers).await.into_parts();
    Response::from_parts(head, body.collect().await.unwrap().to_bytes())
}

/// The scrape in a format that the endpoint must have.
pub async fn body(metrics: &Metrics, format: &str) -> Bytes {
    let response = ask(metrics, format).await;
    assert_eq!(response.headers()["content-type"], format);
    response.into_body()
}

pub async fn lines(metrics: &Metrics, format: &str) -> String {
    String::from_utf8(body(metrics, format).await.into()).unwrap()
}

/// Samples as Prometheus tells them apart: an empty label is absent, and a bound is a number.
/// The values are text, so that NaN equals itself.
#[derive(Debug, Default)]
pub struct Samples(pub BTreeMap<(String, Labels), String>);

impl Samples {
    /// Of the text format, or of OpenMetrics without exemplars.
    pub fn parse(text: &str) -> Self {
        samples_of(text).collect()
    }

    #[track_caller]
    pub fn assert_same(&self, other: &Self, context: &str) {
        for key in self.0.keys().chain(other.0.keys()) {
            assert_eq!(self.0.get(key), other.0.get(key), "{context}: {key:?}");
        }
        assert!(!self.0.is_empty(), "{context}");
    }
}

impl FromIterator<(String, Labels, f64)> for Samples {
    fn from_iter<I: IntoIterator<Item = (String, Labels, f64)>>(rows: I) -> Self {
        let mut samples = BTreeMap::new();
        for (name, mut labels, value) in rows {
            labels.retain(|_, value| !value.is_empty());
            for (label, value) in &mut labels {
                if let ("le" | "quantile", Ok(number)) = (&**label, value.parse::<f64>()) {
                    *value = number.to_string();
                }
            }
            let key = (name, labels);
            assert!(!samples.contains_key(&key), "duplicate: {key:?}");
            // Adding zero makes -0 into 0.
            samples.insert(key, format!("{:e}", value + 0.0));
        }
        Self(samples)
    }
}
