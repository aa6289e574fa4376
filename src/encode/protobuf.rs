//! Prometheus's protobuf format: `io.prometheus.client.MetricFamily`, each after its length.

use prost::Message;

use super::{Family, Kind, Series, Snapshot, Value};
use crate::histogram::{Exemplar, Histogram, Native};

pub(super) fn protobuf(snapshot: &Snapshot) -> Vec<u8> {
    let mut out = Vec::new();
    for family in &snapshot.0 {
        out.extend(family_message(family).encode_length_delimited_to_vec());
    }
    out
}

fn family_message(family: &Family) -> wire::MetricFamily {
    wire::MetricFamily {
        name: family.name.to_string(),
        help: family.help.as_deref().map(str::to_owned),
        kind: match family.kind {
            Kind::Counter => 0,
            Kind::Gauge => 1,
            Kind::Summary(_) => 2,
            Kind::Histogram(_) => 4,
        },
        metric: family
            .series
            .iter()
            .map(|series| metric(&family.kind, series).encode_to_vec())
            .collect(),
    }
}

fn metric(kind: &Kind, series: &Series) -> wire::Metric {
    let label = series.labels.pairs().map(|(name, value)| wire::Label { name: name.into(), value });
    let mut metric = wire::Metric { label: label.collect(), ..Default::default() };
    let scalar = if *kind == Kind::Counter { &mut metric.counter } else { &mut metric.gauge };
    match (&series.value, kind) {
        (Value::Integer(value), _) => *scalar = Some(wire::Scalar { value: *value as f64 }),
        (Value::Float(value), _) => *scalar = Some(wire::Scalar { value: *value }),
        (Value::Histogram(counts), Kind::Histogram(bounds)) => {
            metric.histogram = Some(histogram(counts, bounds));
        }
        (Value::Summary { quantiles: values, sum, count }, Kind::Summary(quantiles)) => {
            let pairs = quantiles.iter().zip(values);
            let quantile = pairs.map(|(&quantile, &value)| wire::Quantile { quantile, value });
            metric.summary =
                Some(wire::Summary { count: *count, sum: *sum, quantile: quantile.collect() });
        }
        (Value::Histogram(_) | Value::Summary { .. }, _) => {}
    }
    metric
}

fn histogram(counts: &Histogram, bounds: &[f64]) -> wire::Histogram {
    let mut message = wire::Histogram { sum: counts.sum, ..Default::default() };
    // `+Inf` is implied, but spelled out so that it can have an exemplar.
    for (bucket, &upper_bound) in bounds.iter().chain(&[f64::INFINITY]).enumerate() {
        message.count += counts.buckets[bucket];
        let exemplar = counts.exemplar(bucket).map(exemplar);
        message.bucket.push(wire::Bucket {
            cumulative_count: message.count,
            upper_bound,
            exemplar,
        });
    }
    if let Some(native) = counts.extras.as_ref().and_then(|extras| extras.native.as_ref()) {
        message.schema = Some(Native::SCHEMA);
        message.zero_threshold = Some(Native::ZERO_THRESHOLD);
        message.zero_count = Some(native.zero_count());
        (message.negative_span, message.negative_delta) = spans(native.negative());
        (message.positive_span, message.positive_delta) = spans(native.positive());
    }
    message
}

/// Runs of neighbouring buckets, and each bucket's count less the one before.
fn spans(buckets: impl Iterator<Item = (i32, u64)>) -> (Vec<wire::Span>, Vec<i64>) {
    let (mut spans, mut deltas) = (Vec::<wire::Span>::new(), Vec::new());
    let (mut next, mut before) = (0, 0);
    for (index, count) in buckets {
        match spans.last_mut() {
            Some(span) if index == next => span.length += 1,
            _ => spans.push(wire::Span { offset: index - next, length: 1 }),
        }
        deltas.push(count as i64 - before);
        (next, before) = (index + 1, count as i64);
    }
    (spans, deltas)
}

fn exemplar(Exemplar { trace_id, value, time, .. }: &Exemplar) -> wire::Exemplar {
    wire::Exemplar {
        label: vec![wire::Label { name: "trace_id".into(), value: trace_id.as_str().into() }],
        value: *value,
        timestamp: wire::Timestamp { seconds: *time as i64, nanos: (time.fract() * 1e9) as i32 },
    }
}

/// The fields that are used of the format's messages. `required` has a field written even if it
/// is zero, as readers of proto2 expect.
#[rustfmt::skip]
mod wire {
    use prost::Message;

    #[derive(Message)]
    pub(super) struct MetricFamily {
        #[prost(string, required, tag = 1)] pub(super) name: String,
        #[prost(string, optional, tag = 2)] pub(super) help: Option<String>,
        #[prost(int32, required, tag = 3)] pub(super) kind: i32,
        /// Each [`Metric`] is encoded as soon as it is made, so that only its bytes are held.
        #[prost(bytes, repeated, tag = 4)] pub(super) metric: Vec<Vec<u8>>,
    }

    #[derive(Message)]
    pub(super) struct Metric {
        #[prost(message, repeated, tag = 1)] pub(super) label: Vec<Label>,
        #[prost(message, optional, tag = 2)] pub(super) gauge: Option<Scalar>,
        #[prost(message, optional, tag = 3)] pub(super) counter: Option<Scalar>,
        #[prost(message, optional, tag = 4)] pub(super) summary: Option<Summary>,
        #[prost(message, optional, tag = 7)] pub(super) histogram: Option<Histogram>,
    }

    #[derive(Message)]
    pub(super) struct Label {
        #[prost(string, required, tag = 1)] pub(super) name: String,
        #[prost(string, required, tag = 2)] pub(super) value: String,
    }

    #[derive(Message)]
    pub(super) struct Scalar {
        #[prost(double, required, tag = 1)] pub(super) value: f64,
    }

    #[derive(Message)]
    pub(super) struct Summary {
        #[prost(uint64, required, tag = 1)] pub(super) count: u64,
        #[prost(double, required, tag = 2)] pub(super) sum: f64,
        #[prost(message, repeated, tag = 3)] pub(super) quantile: Vec<Quantile>,
    }

    #[derive(Message)]
    pub(super) struct Quantile {
        #[prost(double, required, tag = 1)] pub(super) quantile: f64,
        #[prost(double, required, tag = 2)] pub(super) value: f64,
    }

    #[derive(Message)]
    pub(super) struct Histogram {
        #[prost(uint64, required, tag = 1)] pub(super) count: u64,
        #[prost(double, required, tag = 2)] pub(super) sum: f64,
        #[prost(message, repeated, tag = 3)] pub(super) bucket: Vec<Bucket>,
        #[prost(sint32, optional, tag = 5)] pub(super) schema: Option<i32>,
        #[prost(double, optional, tag = 6)] pub(super) zero_threshold: Option<f64>,
        #[prost(uint64, optional, tag = 7)] pub(super) zero_count: Option<u64>,
        #[prost(message, repeated, tag = 9)] pub(super) negative_span: Vec<Span>,
        #[prost(sint64, repeated, tag = 10)] pub(super) negative_delta: Vec<i64>,
        #[prost(message, repeated, tag = 12)] pub(super) positive_span: Vec<Span>,
        #[prost(sint64, repeated, tag = 13)] pub(super) positive_delta: Vec<i64>,
    }

    #[derive(Message)]
    pub(super) struct Bucket {
        #[prost(uint64, required, tag = 1)] pub(super) cumulative_count: u64,
        #[prost(double, required, tag = 2)] pub(super) upper_bound: f64,
        #[prost(message, optional, tag = 3)] pub(super) exemplar: Option<Exemplar>,
    }

    #[derive(Message)]
    pub(super) struct Span {
        #[prost(sint32, required, tag = 1)] pub(super) offset: i32,
        #[prost(uint32, required, tag = 2)] pub(super) length: u32,
    }

    #[derive(Message)]
    pub(super) struct Exemplar {
        #[prost(message, repeated, tag = 1)] pub(super) label: Vec<Label>,
        #[prost(double, required, tag = 2)] pub(super) value: f64,
        #[prost(message, required, tag = 3)] pub(super) timestamp: Timestamp,
    }

    #[derive(Message)]
    pub(super) struct Timestamp {
        #[prost(int64, tag = 1)] pub(super) seconds: i64,
        #[prost(int32, tag = 2)] pub(super) nanos: i32,
    }
}

#[cfg(test)]
mod tests {
    use super::spans;

    #[test]
    fn a_span_starts_where_the_last_ended_plus_its_offset() {
        let (spans, deltas) = spans([(-3, 5), (-2, 2), (0, 2), (7, 9)].into_iter());
        let spans = Vec::from_iter(spans.iter().map(|span| (span.offset, span.length)));
        assert_eq!((spans, deltas), (vec![(-3, 2), (1, 1), (6, 1)], vec![5, -3, 0, 7]));
    }
}
