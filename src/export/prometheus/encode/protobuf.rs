//! Prometheus's protobuf format: `io.prometheus.client.MetricFamily`, each after its length.

use prost::Message;

use super::{Snapshot, lines::write_float};
use crate::{
    schema::histogram::{Exemplar, Histogram, Native},
    store::{Distribution, ExposedType, LabelText, MetricFamily, MetricPoint, TimeSeries},
    util::clock::Seconds,
};

pub(super) fn protobuf(snapshot: &Snapshot) -> Vec<u8> {
    let mut out = Vec::new();
    for family in snapshot.families() {
        if family.fits_its_type() {
            out.extend(family_message(family).encode_length_delimited_to_vec());
            continue;
        }
        // Readers would take a missing sum or count for a zero.
        for suffix in family.kind.suffixes() {
            let part = untyped_part(family, suffix);
            if !part.series.is_empty() {
                out.extend(family_message(&part).encode_length_delimited_to_vec());
            }
        }
    }
    out
}

/// The lines of a merged histogram or summary that have this suffix, as a family of their own.
fn untyped_part(family: &MetricFamily, suffix: &str) -> MetricFamily {
    let (label, _) = family.kind.point_label().unwrap_or_default();
    let line = |labels, value| TimeSeries { labels, value: MetricPoint::Float(value), start: None };
    let mut series = Vec::new();
    for TimeSeries { labels, value, .. } in &family.series {
        let MetricPoint::Distribution(lines) = value else { continue };
        match suffix {
            "_sum" => series.extend(lines.sum.map(|sum| line(labels.clone(), sum))),
            "_count" => series.extend(lines.count.map(|count| line(labels.clone(), count))),
            _ => {
                for &(point, value) in &lines.points {
                    let mut text = String::new();
                    write_float(point, &mut text);
                    series.push(line(LabelText::new(labels.pairs().chain([(label, text)])), value));
                }
            }
        }
    }
    let name = format!("{}{suffix}", family.name).into();
    MetricFamily { name, help: family.help.clone(), kind: ExposedType::Untyped, series }
}

fn family_message(family: &MetricFamily) -> wire::FamilyMessage {
    wire::FamilyMessage {
        name: family.name.to_string(),
        help: family.help.as_deref().map(str::to_owned),
        kind: match family.kind {
            ExposedType::Counter => 0,
            ExposedType::Gauge => 1,
            ExposedType::Summary(_) => 2,
            ExposedType::Untyped => 3,
            ExposedType::Histogram(_) => 4,
        },
        metric: family
            .series
            .iter()
            .map(|series| metric(&family.kind, series).encode_to_vec())
            .collect(),
    }
}

fn metric(kind: &ExposedType, series: &TimeSeries) -> wire::MetricMessage {
    let label =
        series.labels.pairs().map(|(name, value)| wire::LabelMessage { name: name.into(), value });
    let mut metric = wire::MetricMessage { label: label.collect(), ..Default::default() };
    let start = series.start.map(timestamp);
    let mut scalar = |value, start| match kind {
        ExposedType::Counter => metric.counter = Some(wire::ScalarMessage { value, start }),
        ExposedType::Untyped => metric.untyped = Some(wire::ScalarMessage { value, start: None }),
        _ => metric.gauge = Some(wire::ScalarMessage { value, start: None }),
    };
    match (&series.value, kind) {
        (MetricPoint::Integer(value), _) => scalar(*value as f64, start),
        (MetricPoint::Float(value), _) => scalar(*value, start),
        (MetricPoint::Histogram(counts), ExposedType::Histogram(bounds)) => {
            metric.histogram = Some(wire::HistogramMessage { start, ..histogram(counts, bounds) });
        }
        (MetricPoint::Distribution(lines), ExposedType::Histogram(_)) => {
            metric.histogram = Some(merged_histogram(lines));
        }
        (MetricPoint::Distribution(lines), _) => {
            metric.summary = Some(wire::SummaryMessage { start, ..summary(lines) });
        }
        (MetricPoint::Histogram(_), _) => {}
    }
    metric
}

fn summary(Distribution { points, sum, count }: &Distribution) -> wire::SummaryMessage {
    let quantile = |&(quantile, value): &(f64, f64)| wire::QuantileMessage { quantile, value };
    wire::SummaryMessage {
        count: count.unwrap_or_default() as u64,
        sum: sum.unwrap_or_default(),
        quantile: points.iter().map(quantile).collect(),
        start: None,
    }
}

fn merged_histogram(Distribution { points, sum, count }: &Distribution) -> wire::HistogramMessage {
    let bucket = |&(upper_bound, count): &(f64, f64)| wire::BucketMessage {
        cumulative_count: count as u64,
        upper_bound,
        exemplar: None,
    };
    wire::HistogramMessage {
        count: count.unwrap_or_default() as u64,
        sum: sum.unwrap_or_default(),
        bucket: points.iter().map(bucket).collect(),
        ..Default::default()
    }
}

fn histogram(counts: &Histogram, bounds: &[f64]) -> wire::HistogramMessage {
    let mut message = wire::HistogramMessage { sum: counts.sum, ..Default::default() };
    // `+Inf` is implied, but spelled out so that it can have an exemplar.
    for (bucket, &upper_bound) in bounds.iter().chain(&[f64::INFINITY]).enumerate() {
        message.count += counts.buckets[bucket];
        let exemplar = counts.exemplar(bucket).map(exemplar);
        message.bucket.push(wire::BucketMessage {
            cumulative_count: message.count,
            upper_bound,
            exemplar,
        });
    }
    if let Some(native) = counts.native() {
        message.schema = Some(Native::SCHEMA);
        message.zero_threshold = Some(Native::ZERO_THRESHOLD);
        message.zero_count = Some(native.zero_count());
        let (negative_span, negative_delta) = spans(native.negative());
        let (positive_span, positive_delta) = spans(native.positive());
        message = wire::HistogramMessage {
            negative_span,
            negative_delta,
            positive_span,
            positive_delta,
            ..message
        };
    }
    message
}

/// Native buckets as the format has them: spans of neighbouring indexes, and each bucket's count as
/// its difference from the previous bucket's.
fn spans(buckets: impl Iterator<Item = (i32, u64)>) -> (Vec<wire::SpanMessage>, Vec<i64>) {
    let mut spans = Vec::<wire::SpanMessage>::new();
    let mut deltas = Vec::new();
    let mut next = 0;
    let mut before = 0;
    for (index, count) in buckets {
        match spans.last_mut() {
            Some(span) if index == next => span.length += 1,
            _ => spans.push(wire::SpanMessage { offset: index - next, length: 1 }),
        }
        deltas.push(count as i64 - before);
        next = index + 1;
        before = count as i64;
    }
    (spans, deltas)
}

fn exemplar(Exemplar { trace_id, value, time, .. }: &Exemplar) -> wire::ExemplarMessage {
    wire::ExemplarMessage {
        label: vec![wire::LabelMessage {
            name: "trace_id".into(),
            value: trace_id.as_str().into(),
        }],
        value: *value,
        timestamp: timestamp(*time),
    }
}

fn timestamp(unix_time: Seconds) -> wire::TimestampMessage {
    wire::TimestampMessage { seconds: unix_time as i64, nanos: (unix_time.fract() * 1e9) as i32 }
}

/// The format's messages, with only the fields that this crate writes. A `required` field is
/// written even if it is zero, as readers of proto2 expect.
#[rustfmt::skip]
mod wire {
    use prost::Message;

    #[derive(Message)]
    pub(super) struct FamilyMessage {
        #[prost(string, required, tag = 1)] pub(super) name: String,
        #[prost(string, optional, tag = 2)] pub(super) help: Option<String>,
        #[prost(int32, required, tag = 3)] pub(super) kind: i32,
        /// Each [`MetricMessage`] is encoded as soon as it is made, so that only its bytes are held.
        #[prost(bytes, repeated, tag = 4)] pub(super) metric: Vec<Vec<u8>>,
    }

    #[derive(Message)]
    pub(super) struct MetricMessage {
        #[prost(message, repeated, tag = 1)] pub(super) label: Vec<LabelMessage>,
        #[prost(message, optional, tag = 2)] pub(super) gauge: Option<ScalarMessage>,
        #[prost(message, optional, tag = 3)] pub(super) counter: Option<ScalarMessage>,
        #[prost(message, optional, tag = 4)] pub(super) summary: Option<SummaryMessage>,
        #[prost(message, optional, tag = 5)] pub(super) untyped: Option<ScalarMessage>,
        #[prost(message, optional, tag = 7)] pub(super) histogram: Option<HistogramMessage>,
    }

    #[derive(Message)]
    pub(super) struct LabelMessage {
        #[prost(string, required, tag = 1)] pub(super) name: String,
        #[prost(string, required, tag = 2)] pub(super) value: String,
    }

    /// A counter, a gauge or an untyped value.
    #[derive(Message)]
    pub(super) struct ScalarMessage {
        #[prost(double, required, tag = 1)] pub(super) value: f64,
        /// Only a counter has this field.
        #[prost(message, optional, tag = 3)] pub(super) start: Option<TimestampMessage>,
    }

    #[derive(Message)]
    pub(super) struct SummaryMessage {
        #[prost(uint64, required, tag = 1)] pub(super) count: u64,
        #[prost(double, required, tag = 2)] pub(super) sum: f64,
        #[prost(message, repeated, tag = 3)] pub(super) quantile: Vec<QuantileMessage>,
        #[prost(message, optional, tag = 4)] pub(super) start: Option<TimestampMessage>,
    }

    #[derive(Message)]
    pub(super) struct QuantileMessage {
        #[prost(double, required, tag = 1)] pub(super) quantile: f64,
        #[prost(double, required, tag = 2)] pub(super) value: f64,
    }

    #[derive(Message)]
    pub(super) struct HistogramMessage {
        #[prost(uint64, required, tag = 1)] pub(super) count: u64,
        #[prost(double, required, tag = 2)] pub(super) sum: f64,
        #[prost(message, repeated, tag = 3)] pub(super) bucket: Vec<BucketMessage>,
        #[prost(sint32, optional, tag = 5)] pub(super) schema: Option<i32>,
        #[prost(double, optional, tag = 6)] pub(super) zero_threshold: Option<f64>,
        #[prost(uint64, optional, tag = 7)] pub(super) zero_count: Option<u64>,
        #[prost(message, repeated, tag = 9)] pub(super) negative_span: Vec<SpanMessage>,
        #[prost(sint64, repeated, tag = 10)] pub(super) negative_delta: Vec<i64>,
        #[prost(message, repeated, tag = 12)] pub(super) positive_span: Vec<SpanMessage>,
        #[prost(sint64, repeated, tag = 13)] pub(super) positive_delta: Vec<i64>,
        #[prost(message, optional, tag = 15)] pub(super) start: Option<TimestampMessage>,
    }

    #[derive(Message)]
    pub(super) struct BucketMessage {
        #[prost(uint64, required, tag = 1)] pub(super) cumulative_count: u64,
        #[prost(double, required, tag = 2)] pub(super) upper_bound: f64,
        #[prost(message, optional, tag = 3)] pub(super) exemplar: Option<ExemplarMessage>,
    }

    #[derive(Message)]
    pub(super) struct SpanMessage {
        #[prost(sint32, required, tag = 1)] pub(super) offset: i32,
        #[prost(uint32, required, tag = 2)] pub(super) length: u32,
    }

    #[derive(Message)]
    pub(super) struct ExemplarMessage {
        #[prost(message, repeated, tag = 1)] pub(super) label: Vec<LabelMessage>,
        #[prost(double, required, tag = 2)] pub(super) value: f64,
        #[prost(message, required, tag = 3)] pub(super) timestamp: TimestampMessage,
    }

    #[derive(Message)]
    pub(super) struct TimestampMessage {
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
