//! Prometheus's text format, and the lines that OpenMetrics shares with it.

use std::fmt::Write;

use super::Snapshot;
use crate::{
    schema::histogram::{Exemplar, Histogram},
    store::{Distribution, ExposedType, MetricFamily, MetricPoint, TimeSeries, escape},
};

pub(crate) fn text(snapshot: &Snapshot) -> String {
    let mut lines = Lines::new(snapshot, Dialect::Prometheus);
    for family in snapshot.families() {
        lines.header(&family.name, family, type_name(&family.kind));
        lines.samples(family, |_| true);
        lines.out.push('\n');
    }
    lines.out
}

pub(super) fn type_name(kind: &ExposedType) -> &'static str {
    match kind {
        ExposedType::Counter => "counter",
        ExposedType::Gauge => "gauge",
        ExposedType::Untyped => "untyped",
        ExposedType::Histogram(_) => "histogram",
        ExposedType::Summary(_) => "summary",
    }
}

/// The two text formats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dialect {
    Prometheus,
    OpenMetrics,
}

/// A scrape in one of the two text formats, as it is being written.
pub(super) struct Lines {
    pub(super) out: String,
    dialect: Dialect,
    /// Whether the lines being written may have exemplars.
    has_exemplars: bool,
}

impl Lines {
    pub(super) fn new(snapshot: &Snapshot, dialect: Dialect) -> Self {
        let out = String::with_capacity(snapshot.families().iter().map(estimated_bytes).sum());
        Self { out, dialect, has_exemplars: false }
    }

    pub(super) fn header(&mut self, name: &str, family: &MetricFamily, type_name: &str) {
        if let Some(help) = &family.help {
            self.out.extend(["# HELP ", name, " "]);
            escape(help, self.dialect == Dialect::OpenMetrics, &mut self.out);
            self.out.push('\n');
        }
        self.out.extend(["# TYPE ", name, " ", type_name, "\n"]);
        self.has_exemplars = self.dialect == Dialect::OpenMetrics && type_name == "histogram";
    }

    /// Writes the family's lines whose suffix is `wanted`.
    pub(super) fn samples(&mut self, family: &MetricFamily, wanted: impl Fn(&str) -> bool) {
        let name = &*family.name;
        let (label, suffix) = family.kind.point_label().unwrap_or_default();
        let tails = match &family.kind {
            ExposedType::Histogram(bounds) => {
                let bounds = bounds.iter().chain(&[f64::INFINITY]);
                bounds.map(|bound| tail(label, *bound)).collect()
            }
            _ => Vec::new(),
        };
        let mut head = String::new();
        for series in &family.series {
            let labels = series.labels.as_str();
            if !label.is_empty() {
                head.clear();
                head.extend([name, suffix, "{", labels, if labels.is_empty() { "" } else { "," }]);
            }
            match &series.value {
                MetricPoint::Integer(value) => self.start(name, "", labels).integer(*value).end(),
                MetricPoint::Float(value) => self.start(name, "", labels).float(*value).end(),
                MetricPoint::Histogram(histogram) => {
                    if wanted(suffix) {
                        self.buckets(&head, &tails, histogram);
                    }
                    if wanted("_sum") {
                        self.start(name, "_sum", labels).float(histogram.sum).end();
                    }
                    if wanted("_count") {
                        self.start(name, "_count", labels).integer(histogram.count()).end();
                    }
                }
                MetricPoint::Distribution(distribution) => {
                    let Distribution { points, sum, count } = &**distribution;
                    if wanted(suffix) {
                        for &(point, value) in points {
                            self.text(&head).text(&tail(label, point)).float(value).end();
                        }
                    }
                    for (suffix, total) in [("_sum", sum), ("_count", count)] {
                        if let Some(total) = total.filter(|_| wanted(suffix)) {
                            self.start(name, suffix, labels).float(total).end();
                        }
                    }
                }
            }
        }
    }

    /// Writes a line for each bucket: `head`, the bucket's [`tail`], and the count up to its bound.
    fn buckets(&mut self, head: &str, tails: &[String], histogram: &Histogram) {
        let mut below = 0;
        let mut digits = itoa::Buffer::new();
        let mut below_text = "0";
        for (bucket, (tail, count)) in tails.iter().zip(&histogram.buckets).enumerate() {
            // Most of a series's buckets are empty.
            if *count > 0 {
                below += count;
                below_text = digits.format(below);
            }
            self.text(head).text(tail).text(below_text);
            if self.has_exemplars
                && let Some(exemplar) = histogram.exemplar(bucket)
            {
                self.exemplar(exemplar);
            }
            self.end();
        }
    }

    fn start(&mut self, name: &str, suffix: &str, labels: &str) -> &mut Self {
        self.text(name).text(suffix);
        if labels.is_empty() { self.text(" ") } else { self.text("{").text(labels).text("} ") }
    }

    fn exemplar(&mut self, Exemplar { trace_id, value, time, .. }: &Exemplar) {
        self.text(" # {trace_id=\"").text(trace_id.as_str()).text("\"} ").float(*value);
        let _ = write!(self.out, " {time:.3}");
    }

    fn text(&mut self, text: &str) -> &mut Self {
        self.out.push_str(text);
        self
    }

    fn integer(&mut self, integer: u64) -> &mut Self {
        self.text(itoa::Buffer::new().format(integer))
    }

    fn float(&mut self, float: f64) -> &mut Self {
        write_float(float, &mut self.out);
        self
    }

    fn end(&mut self) {
        self.out.push('\n');
    }
}

/// A little over the bytes that the family usually takes, so that the text seldom has to grow.
fn estimated_bytes(family: &MetricFamily) -> usize {
    let name = family.name.len();
    let of_series = |series: &TimeSeries| {
        let line = name + series.labels.as_str().len();
        match &series.value {
            MetricPoint::Integer(_) | MetricPoint::Float(_) => line + 16,
            MetricPoint::Histogram(histogram) => (histogram.buckets.len() + 2) * (line + 32),
            MetricPoint::Distribution(lines) => (lines.points.len() + 2) * (line + 32),
        }
    };
    let comments = name + 20 + family.help.as_ref().map_or(0, |help| name + help.len() + 10);
    comments + family.series.iter().map(of_series).sum::<usize>()
}

/// The text that closes the labels of a bucket's or a quantile's line, such as `le="1"} `.
fn tail(label: &str, point: f64) -> String {
    let mut tail = format!("{label}=\"");
    write_float(point, &mut tail);
    tail + "\"} "
}

pub(super) fn write_float(float: f64, out: &mut String) {
    const MAX_EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    match float {
        f64::INFINITY => out.push_str("+Inf"),
        f64::NEG_INFINITY => out.push_str("-Inf"),
        // The layer's counters are floats, and a float takes many times longer to write.
        1.0..MAX_EXACT if float.fract() == 0.0 => {
            out.push_str(itoa::Buffer::new().format(float as u64));
        }
        _ => _ = write!(out, "{float}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_number_is_written_as_any_other_float_is() {
        let mut rng = fastrand::Rng::with_seed(1);
        let whole = (0..1_000).map(|_| (rng.f64() * 70.0).exp2().floor());
        for float in whole.chain([0.0, -0.0, -3.0, 1.0, 1.5, 2_f64.powi(53), f64::NAN]) {
            let mut text = String::new();
            write_float(float, &mut text);
            assert_eq!(text, float.to_string());
        }
    }
}
