//! Metrics as a scrape shows them, whoever recorded them and whatever the format.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    schema::{
        self,
        histogram::{HISTOGRAM_SUFFIXES, Histogram},
    },
    util::clock::Seconds,
};

/// A family's type as a scrape shows it. Unlike the layer's own types, it can be a summary.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ExposedType {
    Counter,
    Gauge,
    /// Merged text gave no type.
    Untyped,
    /// Holds the finite upper bounds of the buckets. In merged text it has none, since each series
    /// is a [`Distribution`] with its own.
    Histogram(Arc<[f64]>),
    /// Holds the ranks of the quantiles, from 0 to 1. In merged text it has none.
    Summary(Arc<[f64]>),
}

impl ExposedType {
    /// The endings that the samples of such a family add to its name.
    pub(crate) fn suffixes(&self) -> &'static [&'static str] {
        match self {
            Self::Counter | Self::Gauge | Self::Untyped => &[""],
            Self::Histogram(_) => &HISTOGRAM_SUFFIXES,
            Self::Summary(_) => &["", "_sum", "_count"],
        }
    }

    /// Every name that such a family takes up in a scrape: `name`, and those of its samples.
    pub(crate) fn names(&self, name: &str) -> impl Iterator<Item = String> {
        let suffixes = self.suffixes().iter().filter(|suffix| !suffix.is_empty());
        suffixes.chain(&[""]).map(move |suffix| format!("{name}{suffix}"))
    }

    /// The label that tells a series's buckets or quantiles apart, and the suffix of their lines.
    pub(crate) fn point_label(&self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Counter | Self::Gauge | Self::Untyped => None,
            Self::Histogram(_) => Some(("le", "_bucket")),
            Self::Summary(_) => Some(("quantile", "")),
        }
    }

    /// Whether Prometheus keeps this label name for itself, on a family of this type.
    pub(crate) fn reserves_label(&self, name: &str) -> bool {
        name.starts_with("__") || self.point_label().is_some_and(|(label, _)| label == name)
    }
}

impl From<&schema::MetricType> for ExposedType {
    fn from(kind: &schema::MetricType) -> Self {
        match kind {
            schema::MetricType::Counter => Self::Counter,
            schema::MetricType::Gauge => Self::Gauge,
            schema::MetricType::Histogram(layout) => Self::Histogram(Arc::clone(&layout.bounds)),
        }
    }
}

/// The value of one series at the time of a scrape.
#[derive(Debug)]
pub(crate) enum MetricPoint {
    Integer(u64),
    Float(f64),
    Histogram(Box<Histogram>),
    Distribution(Box<Distribution>),
}

/// One series of a summary, or of a histogram in merged text, as the values of its lines. Merged
/// text may leave out any of them.
#[derive(Debug, Default)]
pub(crate) struct Distribution {
    /// Each bucket's bound with the count up to it, or each rank with its quantile, in rising order.
    pub(crate) points: Vec<(f64, f64)>,
    pub(crate) sum: Option<f64>,
    pub(crate) count: Option<f64>,
}

impl Distribution {
    /// Whether it has a sum, and a count that is a whole number.
    fn has_totals(&self) -> bool {
        self.sum.is_some() && self.count.is_some_and(is_whole)
    }

    /// Whether the buckets are whole numbers that rise to the count at `+Inf`.
    fn buckets_add_up(&self) -> bool {
        let counts = || self.points.iter().map(|(_, count)| *count);
        self.count.is_some_and(|count| self.points.last() == Some(&(f64::INFINITY, count)))
            && counts().all(is_whole)
            && counts().is_sorted()
    }
}

fn is_whole(count: f64) -> bool {
    count as u64 as f64 == count
}

/// One label set of a family, with its value.
#[derive(Debug)]
pub(crate) struct TimeSeries {
    pub(crate) labels: LabelText,
    pub(crate) value: MetricPoint,
    /// The Unix time at which the series began at zero, if that is known. Only protobuf carries it.
    #[cfg_attr(not(feature = "protobuf"), expect(dead_code))]
    pub(crate) start: Option<Seconds>,
}

impl TimeSeries {
    /// Whether it is a histogram with native buckets.
    pub(crate) fn is_native(&self) -> bool {
        matches!(&self.value, MetricPoint::Histogram(histogram) if histogram.native().is_some())
    }
}

/// All the series of one metric name, as a scrape shows them.
#[derive(Debug)]
pub(crate) struct MetricFamily {
    pub(crate) name: Arc<str>,
    pub(crate) help: Option<Arc<str>>,
    pub(crate) kind: ExposedType,
    pub(crate) series: Vec<TimeSeries>,
}

impl MetricFamily {
    /// One of the layer's families, with no series yet.
    pub(crate) fn of(family: &schema::Family) -> Self {
        Self {
            name: Arc::clone(&family.exposed),
            help: Some(Arc::clone(&family.help)),
            kind: ExposedType::from(&family.kind),
            series: Vec::new(),
        }
    }

    /// Whether every format could show the series of `other` as a part of this family.
    pub(crate) fn can_show(&self, other: &Self) -> bool {
        match (&self.kind, &other.kind) {
            (ExposedType::Histogram(ours), ExposedType::Histogram(theirs)) => {
                ours == theirs || theirs.is_empty() && other.fits_its_type()
            }
            (ExposedType::Summary(_), ExposedType::Summary(_)) => true,
            (ours, theirs) => ours == theirs,
        }
    }

    /// Whether each series has all that the family's type calls for. Only the text format can show
    /// a histogram or a summary that does not; the others show its lines as untyped metrics.
    pub(crate) fn fits_its_type(&self) -> bool {
        self.series.iter().all(|series| match (&series.value, &self.kind) {
            (MetricPoint::Distribution(lines), ExposedType::Histogram(_)) => {
                lines.has_totals() && lines.buckets_add_up()
            }
            (MetricPoint::Distribution(lines), _) => lines.has_totals(),
            _ => true,
        })
    }
}

/// Whether `name` is that of a family or of one of its samples. `find` looks a family up by name.
pub(crate) fn is_taken<'f>(name: &str, find: impl Fn(&str) -> Option<&'f MetricFamily>) -> bool {
    let is_sample = name.rfind('_').is_some_and(|last| {
        let (stem, suffix) = name.split_at(last);
        find(stem).is_some_and(|family| family.kind.suffixes().contains(&suffix))
    });
    is_sample || find(name).is_some()
}

/// A series's labels as the text formats have them between the braces. They are escaped once,
/// when the series is made.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct LabelText(Arc<str>);

impl LabelText {
    /// The caller must have checked the label names: only the values are escaped. A label with no
    /// value is left out, since to Prometheus it is absent.
    pub(crate) fn new(pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Self {
        let mut text = String::new();
        for (name, value) in pairs.into_iter().filter(|(_, value)| !value.as_ref().is_empty()) {
            text.extend([if text.is_empty() { "" } else { "," }, name.as_ref(), "=\""]);
            escape(value.as_ref(), true, &mut text);
            text.push('"');
        }
        Self(text.into())
    }

    /// The labels in the order of their names. Two series are the same if these are.
    pub(crate) fn identity(&self) -> Self {
        Self::new(BTreeMap::from_iter(self.pairs()))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// Reads the names and the unescaped values back out of the text.
    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&str, String)> {
        let mut rest = self.as_str();
        std::iter::from_fn(move || {
            let (name, quoted) = rest.trim_start_matches(',').split_once("=\"")?;
            let mut value = String::new();
            let mut characters = quoted.chars();
            loop {
                value.push(match characters.next()? {
                    '"' => break,
                    '\\' => characters.next().map(|next| if next == 'n' { '\n' } else { next })?,
                    plain => plain,
                });
            }
            rest = characters.as_str();
            Some((name, value))
        })
    }
}

/// Appends `text` with its backslashes and newlines escaped, and its quotes too if `quotes`.
pub(crate) fn escape(text: &str, quotes: bool, out: &mut String) {
    for character in text.chars() {
        match character {
            '\\' => out.push_str(r"\\"),
            '\n' => out.push_str(r"\n"),
            '"' if quotes => out.push_str(r#"\""#),
            plain => out.push(plain),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_values_come_back_as_they_went_in() {
        let mut rng = fastrand::Rng::with_seed(1);
        let pieces = ["\\", "\"", "\n", "n", ",", "=", "é", "}"];
        for _ in 0..1_000 {
            let pairs = ["a", "b"].map(|name| {
                (
                    name,
                    (0..rng.usize(1..6)).map(|_| rng.choice(pieces).unwrap()).collect::<String>(),
                )
            });
            let text = LabelText::new(pairs.clone());
            assert!(!text.as_str().contains('\n'));
            assert_eq!(Vec::from_iter(text.pairs()), pairs);
        }
    }
}
