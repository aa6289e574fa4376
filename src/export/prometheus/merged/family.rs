//! One family of merged text, from its sample lines to what the scrape shows.

use std::{collections::BTreeMap, fmt, sync::Arc};

use foldhash::{HashMap, HashSet};
use metrics_exporter_prometheus::formatting::sanitize_metric_name;

use super::{
    index::{IndexedLine, help_texts},
    line::{SampleLine, unescape},
};
use crate::{
    schema::{Refusal, Schema, syntax::is_metric_name},
    store::{Distribution, ExposedType, LabelText, MetricFamily, MetricPoint, TimeSeries},
};

/// Why a family is left out. It never quotes the text, whose label values may be a client's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flaw {
    /// The line with this number is malformed.
    Line(u32),
    RepeatedSample,
    ReservedLabel,
    /// Its name was in quotes, and comes out as that of another family of the same text.
    SameName,
}

impl Flaw {
    pub(super) fn refusal(self) -> Refusal {
        match self {
            Self::Line(_) | Self::RepeatedSample => Refusal::Text,
            Self::ReservedLabel => Refusal::Label,
            Self::SameName => Refusal::Name,
        }
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(number) => write!(f, "line {number} is malformed or does not fit its TYPE"),
            Self::RepeatedSample => f.write_str("a sample appears twice"),
            Self::ReservedLabel => f.write_str("it has a label name that Prometheus reserves"),
            Self::SameName => f.write_str("its name, once made ASCII, is that of another"),
        }
    }
}

/// Reads the families of one text.
pub(super) struct FamilyReader<'t> {
    schema: &'t Schema,
    help: HashMap<&'t str, &'t str>,
    /// The default labels, in one copy for all the series that have no others.
    only_defaults: LabelText,
    /// Every sample line of the text, sorted by family.
    all_lines: &'t [IndexedLine<'t>],
    /// The names that have been given to families whose own were in quotes.
    made_names: HashSet<String>,
}

impl<'t> FamilyReader<'t> {
    pub(super) fn new(text: &'t str, all_lines: &'t [IndexedLine<'t>], schema: &'t Schema) -> Self {
        let only_defaults = LabelText::new(schema.labels.defaults.clone());
        Self {
            schema,
            help: help_texts(text),
            only_defaults,
            all_lines,
            made_names: HashSet::default(),
        }
    }

    /// The family that these lines make, with its series in the order of their labels. There must
    /// be at least one line.
    pub(super) fn read(&mut self, lines: &[IndexedLine<'_>]) -> Result<MetricFamily, Flaw> {
        let first = &lines[0];
        let name = first.family();
        let kind = first.kind.exposed().ok_or(Flaw::Line(first.number))?;
        let mut by_identity = BTreeMap::new();
        for line in lines {
            let malformed = Flaw::Line(line.number);
            let mut sample = SampleLine::parse(line.text).ok_or(malformed)?;
            let suffix = &sample.name[name.len()..];
            let role = SampleRole::of(&mut sample, &kind, suffix).ok_or(malformed)?;
            if sample.labels.iter().any(|(label, _)| kind.reserves_label(label)) {
                return Err(Flaw::ReservedLabel);
            }
            let labels = self.with_defaults(sample.labels);
            let entry = by_identity.entry(labels.identity());
            let (_, series) = entry.or_insert((labels, MergedSeries::default()));
            series.add(role, sample.value);
        }
        let mut series = Vec::with_capacity(by_identity.len());
        for (labels, samples) in by_identity.into_values() {
            let value = samples.finish().ok_or(Flaw::RepeatedSample)?;
            series.push(TimeSeries { labels, value, start: None });
        }
        let help = self.help.get(first.declared_as()).map(|help| unescape(help).into());
        Ok(MetricFamily { name: self.exposed_name(name)?, help, kind, series })
    }

    /// The name that every scraper accepts, which is `queue_depth` for `"queue.depth"`.
    fn exposed_name(&mut self, name: &str) -> Result<Arc<str>, Flaw> {
        if is_metric_name(name) {
            return Ok(name.into());
        }
        let made = sanitize_metric_name(&unescape(name));
        let is_in_text = self.all_lines.binary_search_by_key(&&*made, IndexedLine::family).is_ok();
        if is_in_text || !self.made_names.insert(made.clone()) {
            return Err(Flaw::SameName);
        }
        Ok(made.into())
    }

    fn with_defaults(&self, mut labels: Vec<(String, String)>) -> LabelText {
        if labels.is_empty() {
            return self.only_defaults.clone();
        }
        for (name, value) in &self.schema.labels.defaults {
            if labels.iter().all(|(own, _)| **own != **name) {
                labels.push((name.to_string(), value.to_string()));
            }
        }
        LabelText::new(labels)
    }
}

/// What one sample line gives its series.
#[derive(Clone, Copy, Debug)]
enum SampleRole {
    /// The value of a counter, a gauge or an untyped series.
    Scalar,
    Sum,
    Count,
    /// The count up to this bound, or the quantile of this rank.
    At(f64),
}

impl SampleRole {
    /// The role of a sample whose name adds `suffix` to its family's, or `None` if it does not fit
    /// the family's type. This takes `le` or `quantile` out of the sample's labels.
    fn of(sample: &mut SampleLine<'_>, kind: &ExposedType, suffix: &str) -> Option<Self> {
        let is_count = (0.0..f64::INFINITY).contains(&sample.value);
        // Adding zero turns a bound of -0 into 0.
        let at = |number: f64| Self::At(number + 0.0);
        match (kind, suffix) {
            (_, "_sum") => Some(Self::Sum),
            (_, "_count") => is_count.then_some(Self::Count),
            (ExposedType::Histogram(_), "_bucket") if is_count => {
                sample.take_number("le").filter(|bound| *bound > f64::NEG_INFINITY).map(at)
            }
            (ExposedType::Histogram(_), _) => None,
            (ExposedType::Summary(_), _) => {
                sample.take_number("quantile").filter(|rank| (0.0..=1.0).contains(rank)).map(at)
            }
            _ => Some(Self::Scalar),
        }
    }
}

/// The samples of one label set so far.
#[derive(Debug, Default)]
struct MergedSeries {
    scalar: Option<f64>,
    distribution: Distribution,
    has_duplicate: bool,
}

impl MergedSeries {
    fn add(&mut self, role: SampleRole, value: f64) {
        let field = match role {
            SampleRole::Scalar => &mut self.scalar,
            SampleRole::Sum => &mut self.distribution.sum,
            SampleRole::Count => &mut self.distribution.count,
            SampleRole::At(point) => return self.distribution.points.push((point, value)),
        };
        self.has_duplicate |= field.replace(value).is_some();
    }

    /// The series's value, or `None` if one of its samples appears twice.
    fn finish(mut self) -> Option<MetricPoint> {
        let points = &mut self.distribution.points;
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        if self.has_duplicate || points.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            return None;
        }
        Some(match self.scalar {
            Some(value) => MetricPoint::Float(value),
            None => MetricPoint::Distribution(Box::new(self.distribution)),
        })
    }
}
