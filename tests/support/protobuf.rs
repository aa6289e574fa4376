//! A reader of Prometheus's protobuf format.

use prost::Message;

use super::{Labels, Samples};

pub fn families(mut bytes: &[u8]) -> Vec<Family> {
    let next = || (!bytes.is_empty()).then(|| Family::decode_length_delimited(&mut bytes).unwrap());
    std::iter::from_fn(next).collect()
}

/// The only series of a histogram.
pub fn histogram(bytes: &[u8], name: &str) -> Histogram {
    let family = families(bytes).into_iter().find(|family| family.name == name).unwrap();
    let [metric] = family.metrics.try_into().unwrap();
    metric.histogram.unwrap()
}

/// The samples that the text format would have.
pub fn samples(bytes: &[u8]) -> Samples {
    let mut rows = Vec::new();
    for family in families(bytes) {
        for metric in family.metrics {
            let labels = metric.labels.into_iter().map(|label| (label.name, label.value));
            let labels = Labels::from_iter(labels);
            let mut add = |suffix, point: Option<(&str, f64)>, value| {
                let mut labels = labels.clone();
                labels.extend(point.map(|(name, point)| (name.to_owned(), point.to_string())));
                rows.push((format!("{}{suffix}", family.name), labels, value));
            };
            match family.kind {
                0 => add("", None, metric.counter.unwrap().value),
                1 => add("", None, metric.gauge.unwrap().value),
                2 => {
                    let summary = metric.summary.unwrap();
                    for Quantile { rank, value } in summary.quantiles {
                        add("", Some(("quantile", rank)), value);
                    }
                    add("_sum", None, summary.sum);
                    add("_count", None, summary.count as f64);
                }
                3 => add("", None, metric.untyped.unwrap().value),
                4 => {
                    let histogram = metric.histogram.unwrap();
                    for Bucket { count, bound, .. } in histogram.buckets {
                        add("_bucket", Some(("le", bound)), count as f64);
                    }
                    add("_sum", None, histogram.sum);
                    add("_count", None, histogram.count as f64);
                }
                kind => panic!("{} has the type {kind}", family.name),
            }
        }
    }
    rows.into_iter().collect()
}

/// The index and count of each native bucket.
pub fn native(spans: &[Span], deltas: &[i64]) -> Vec<(i32, i64)> {
    let (mut buckets, mut deltas, mut index, mut count) = (Vec::new(), deltas.iter(), 0, 0);
    for span in spans {
        index += span.offset;
        for _ in 0..span.length {
            count += deltas.next().unwrap();
            buckets.push((index, count));
            index += 1;
        }
    }
    assert_eq!(deltas.next(), None);
    buckets
}

pub use self::messages::*;

#[rustfmt::skip]
mod messages {
    use prost::Message;

    #[derive(Message)]
    pub struct Family {
        #[prost(string, tag = 1)] pub name: String,
        #[prost(string, tag = 2)] pub help: String,
        #[prost(int32, tag = 3)] pub kind: i32,
        #[prost(message, repeated, tag = 4)] pub metrics: Vec<Metric>,
    }

    #[derive(Message)]
    pub struct Metric {
        #[prost(message, repeated, tag = 1)] pub labels: Vec<Label>,
        #[prost(message, tag = 2)] pub gauge: Option<Number>,
        #[prost(message, tag = 3)] pub counter: Option<Number>,
        #[prost(message, tag = 4)] pub summary: Option<Summary>,
        #[prost(message, tag = 5)] pub untyped: Option<Number>,
        #[prost(message, tag = 7)] pub histogram: Option<Histogram>,
    }

    #[derive(Message)]
    pub struct Label {
        #[prost(string, tag = 1)] pub name: String,
        #[prost(string, tag = 2)] pub value: String,
    }

    #[derive(Message)]
    pub struct Number {
        #[prost(double, tag = 1)] pub value: f64,
    }

    #[derive(Message)]
    pub struct Summary {
        #[prost(uint64, tag = 1)] pub count: u64,
        #[prost(double, tag = 2)] pub sum: f64,
        #[prost(message, repeated, tag = 3)] pub quantiles: Vec<Quantile>,
    }

    #[derive(Message)]
    pub struct Quantile {
        #[prost(double, tag = 1)] pub rank: f64,
        #[prost(double, tag = 2)] pub value: f64,
    }

    #[derive(Message)]
    pub struct Histogram {
        #[prost(uint64, tag = 1)] pub count: u64,
        #[prost(double, tag = 2)] pub sum: f64,
        #[prost(message, repeated, tag = 3)] pub buckets: Vec<Bucket>,
        #[prost(sint32, optional, tag = 5)] pub schema: Option<i32>,
        #[prost(double, tag = 6)] pub zero_threshold: f64,
        #[prost(uint64, tag = 7)] pub zero_count: u64,
        #[prost(message, repeated, tag = 9)] pub negative_spans: Vec<Span>,
        #[prost(sint64, repeated, tag = 10)] pub negative_deltas: Vec<i64>,
        #[prost(message, repeated, tag = 12)] pub positive_spans: Vec<Span>,
        #[prost(sint64, repeated, tag = 13)] pub positive_deltas: Vec<i64>,
    }

    #[derive(Message)]
    pub struct Bucket {
        #[prost(uint64, tag = 1)] pub count: u64,
        #[prost(double, tag = 2)] pub bound: f64,
        #[prost(message, tag = 3)] pub exemplar: Option<Exemplar>,
    }

    #[derive(Message)]
    pub struct Span {
        #[prost(sint32, tag = 1)] pub offset: i32,
        #[prost(uint32, tag = 2)] pub length: u32,
    }

    #[derive(Message)]
    pub struct Exemplar {
        #[prost(message, repeated, tag = 1)] pub labels: Vec<Label>,
        #[prost(double, tag = 2)] pub value: f64,
    }
}
