//! One family of merged text, from its sample lines to what the scrape shows.

use std::{collections::BTreeMap, fmt};

use super::{
    line::{SampleLine, unescape},
    metadata::Membership,
    series::{MergedSeries, SampleRole},
};
use crate::{
    encode::{ExposedType, LabelText, MetricFamily, TimeSeries},
    recorder::{add_defaults, is_reserved},
    refusals::Refusal,
    schema::Schema,
};

/// Why a family is left out. It never quotes the text, whose label values may be a client's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flaw {
    /// The line with this number is malformed.
    Line(usize),
    /// The samples do not fit together, for this cause.
    Samples(&'static str),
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
            Self::Samples(cause) => f.write_str(cause),
            Self::ReservedLabel => f.write_str("it has a label name that Prometheus reserves"),
        }
    }
}

pub(super) struct MergedFamily<'t> {
    membership: Membership<'t>,
    /// Each series with its labels, by their [identity](LabelText::identity).
    series: BTreeMap<LabelText, (LabelText, MergedSeries)>,
    flaw: Option<Flaw>,
}

impl<'t> MergedFamily<'t> {
    pub(super) fn new(membership: Membership<'t>) -> Self {
        Self { membership, series: BTreeMap::new(), flaw: None }
    }

    /// Reads one of the family's lines. After one that is flawed, the rest are not read.
    pub(super) fn add_line(&mut self, number: usize, line: &str, schema: &Schema) {
        if self.flaw.is_none() {
            self.flaw = self.read_line(number, line, schema).err();
        }
    }

    fn read_line(&mut self, number: usize, line: &str, schema: &Schema) -> Result<(), Flaw> {
        let Membership { family, kind, .. } = self.membership;
        let mut sample = SampleLine::parse(line).ok_or(Flaw::Line(number))?;
        let ending = &sample.name[family.len()..];
        let role = SampleRole::of(&mut sample, kind, ending).ok_or(Flaw::Line(number))?;
        add_defaults(&mut sample.labels, schema);
        let labels = LabelText::new(sample.labels);
        let entry = self.series.entry(labels.identity());
        entry.or_insert((labels, MergedSeries::default())).1.add(role, sample.value);
        Ok(())
    }

    /// The family, with its series in the order of their labels.
    pub(super) fn finish(self) -> Result<MetricFamily, Flaw> {
        self.flaw.map_or(Ok(()), Err)?;
        let mut family = MetricFamily {
            name: self.membership.family.into(),
            help: self.membership.help.map(|help| unescape(help).into()),
            kind: ExposedType::Untyped,
            series: Vec::new(),
        };
        for (labels, series) in self.series.into_values() {
            let (kind, value) = series.finish(self.membership.kind).map_err(Flaw::Samples)?;
            if labels.pairs().any(|(name, _)| is_reserved(name, &kind)) {
                return Err(Flaw::ReservedLabel);
            } else if !family.series.is_empty() && kind != family.kind {
                return Err(Flaw::Samples("its series differ in their buckets or quantiles"));
            }
            family.kind = kind;
            family.series.push(TimeSeries { labels, value, start: None });
        }
        Ok(family)
    }
}
