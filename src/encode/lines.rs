//! Prometheus's text format, and the lines that OpenMetrics shares with it.

use std::fmt::Write;

use super::{ExposedType, MetricFamily, MetricPoint, Snapshot, label_text::escape};
use crate::histogram::Exemplar;

pub(crate) fn text(snapshot: &Snapshot) -> String {
    let mut lines = Lines::new(snapshot, false);
    for family in &snapshot.0 {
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

pub(super) struct Lines {
    pub(super) out: String,
    is_open_metrics: bool,
    /// Whether the lines being written may have exemplars.
    has_exemplars: bool,
}

impl Lines {
    pub(super) fn new(snapshot: &Snapshot, is_open_metrics: bool) -> Self {
        let size = |family: &MetricFamily| {
            let lines = match &family.kind {
                ExposedType::Counter | ExposedType::Gauge | ExposedType::Untyped => 1,
                ExposedType::Histogram(points) | ExposedType::Summary(points) => points.len() + 3,
            };
            let names =
                family.series.iter().map(|series| family.name.len() + series.labels.as_str().len());
            256 + lines * names.map(|name| name + 30).sum::<usize>()
        };
        let out = String::with_capacity(snapshot.0.iter().map(size).sum());
        Self { out, is_open_metrics, has_exemplars: false }
    }

    pub(super) fn header(&mut self, name: &str, family: &MetricFamily, type_name: &str) {
        if let Some(help) = &family.help {
            self.out.extend(["# HELP ", name, " "]);
            escape(help, self.is_open_metrics, &mut self.out);
            self.out.push('\n');
        }
        self.out.extend(["# TYPE ", name, " ", type_name, "\n"]);
        self.has_exemplars = self.is_open_metrics && type_name == "histogram";
    }

    /// Writes the family's lines whose suffix is `wanted`.
    pub(super) fn samples(&mut self, family: &MetricFamily, wanted: impl Fn(&str) -> bool) {
        let (suffix, points) = match &family.kind {
            ExposedType::Counter | ExposedType::Gauge | ExposedType::Untyped => ("", Vec::new()),
            ExposedType::Histogram(bounds) => {
                ("_bucket", tails("le", bounds.iter().chain(&[f64::INFINITY])))
            }
            ExposedType::Summary(quantiles) => ("", tails("quantile", quantiles.iter())),
        };
        let mut start = String::new();
        for series in &family.series {
            let (name, labels, value) = (&*family.name, series.labels.as_str(), &series.value);
            let points = if wanted(suffix) { &points[..] } else { &[] };
            if !points.is_empty() {
                start.clear();
                start.extend([name, suffix, "{", labels, if labels.is_empty() { "" } else { "," }]);
            }
            let (sum, count) = match value {
                MetricPoint::Integer(integer) => {
                    self.start(name, "", labels).integer(*integer).end();
                    continue;
                }
                MetricPoint::Float(float) => {
                    self.start(name, "", labels).float(*float).end();
                    continue;
                }
                MetricPoint::Histogram(histogram) => {
                    let mut below = 0;
                    for (bucket, (tail, count)) in points.iter().zip(&histogram.buckets).enumerate()
                    {
                        below += count;
                        self.text(&start).text(tail).integer(below);
                        if let Some(exemplar) =
                            histogram.exemplar(bucket).filter(|_| self.has_exemplars)
                        {
                            self.exemplar(exemplar);
                        }
                        self.end();
                    }
                    (histogram.sum, histogram.count())
                }
                MetricPoint::Summary { quantiles, sum, count } => {
                    for (tail, quantile) in points.iter().zip(quantiles) {
                        self.text(&start).text(tail).float(*quantile).end();
                    }
                    (*sum, *count)
                }
            };
            if wanted("_sum") {
                self.start(name, "_sum", labels).float(sum).end();
            }
            if wanted("_count") {
                self.start(name, "_count", labels).integer(count).end();
            }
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

/// For each bucket bound or quantile, the text that closes its line's labels, such as `le="1"} `.
fn tails<'p>(label: &str, points: impl Iterator<Item = &'p f64>) -> Vec<String> {
    let tail = |point: &f64| {
        let mut tail = format!("{label}=\"");
        write_float(*point, &mut tail);
        tail + "\"} "
    };
    points.map(tail).collect()
}

fn write_float(float: f64, out: &mut String) {
    match float {
        f64::INFINITY => out.push_str("+Inf"),
        f64::NEG_INFINITY => out.push_str("-Inf"),
        _ => _ = write!(out, "{float}"),
    }
}
