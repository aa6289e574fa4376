//! One family of merged text, from its sample lines to what the scrape shows.

use std::{collections::BTreeMap, fmt};

use foldhash::HashMap;

use super::{
    index::IndexedLine,
    line::{SampleLine, unescape},
    metadata::help_texts,
    series::{MergedSeries, SampleRole},
};
use crate::{
    encode::{LabelText, MetricFamily, TimeSeries},
    recorder::add_defaults,
    refusals::Refusal,
    schema::Schema,
};

/// Why a family is left out. It never quotes the text, whose label values may be a client's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flaw {
    /// The line with this number is malformed.
    Line(u32),
    RepeatedSample,
    ReservedLabel,
}

impl Flaw {
    pub(super) fn refusal(self) -> Refusal {
        if self == Self::ReservedLabel { Refusal::Label } else { Refusal::Text }
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(number) => write!(f, "line {number} is malformed or does not fit its TYPE"),
            Self::RepeatedSample => f.write_str("a sample appears twice"),
            Self::ReservedLabel => f.write_str("it has a label name that Prometheus reserves"),
        }
    }
}

/// Reads the families of one text.
pub(super) struct FamilyReader<'t> {
    schema: &'t Schema,
    help: HashMap<&'t str, &'t str>,
    /// The default labels, in one copy for all the series that have no others.
    only_defaults: LabelText,
}

impl<'t> FamilyReader<'t> {
    pub(super) fn new(text: &'t str, schema: &'t Schema) -> Self {
        let only_defaults = LabelText::new(schema.labels.defaults.clone());
        Self { schema, help: help_texts(text), only_defaults }
    }

    /// The family that these lines make, with its series in the order of their labels. There must
    /// be at least one line.
    pub(super) fn read(&self, lines: &[IndexedLine<'_>]) -> Result<MetricFamily, Flaw> {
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
        Ok(MetricFamily { name: name.into(), help, kind, series })
    }

    fn with_defaults(&self, mut labels: Vec<(String, String)>) -> LabelText {
        if labels.is_empty() {
            return self.only_defaults.clone();
        }
        add_defaults(&mut labels, self.schema);
        LabelText::new(labels)
    }
}
