//! The `# TYPE` and `# HELP` lines of a text, which say what family each sample belongs to.

use foldhash::HashMap;

use super::line::split_comment;
use crate::encode::ExposedType;

/// The type of a family in merged text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DeclaredType {
    Counter,
    Gauge,
    Untyped,
    Histogram,
    Summary,
    /// Its `# TYPE` line names no type, or two such lines disagree.
    Invalid,
}

impl DeclaredType {
    /// The type that the scrape shows, or `None` if this one is invalid.
    pub(super) fn exposed(self) -> Option<ExposedType> {
        match self {
            Self::Counter => Some(ExposedType::Counter),
            Self::Gauge => Some(ExposedType::Gauge),
            Self::Untyped => Some(ExposedType::Untyped),
            Self::Histogram => Some(ExposedType::Histogram(Default::default())),
            Self::Summary => Some(ExposedType::Summary(Default::default())),
            Self::Invalid => None,
        }
    }
}

/// The family that a sample belongs to. Both of its names are prefixes of the sample's.
#[derive(Clone, Copy, Debug)]
pub(super) struct Membership<'t> {
    /// The family's name in Prometheus text, where a counter's includes `_total`.
    pub(super) family: &'t str,
    /// The name in its `# TYPE` and `# HELP` lines. In OpenMetrics a counter's has no `_total`.
    pub(super) declared_as: &'t str,
    pub(super) kind: DeclaredType,
}

/// The help of each name that has a `# HELP` line, still escaped.
pub(super) fn help_texts(text: &str) -> HashMap<&str, &str> {
    comments(text, "HELP").filter(|(_, help)| !help.is_empty()).collect()
}

/// The name and the rest of each comment with this keyword.
fn comments<'t>(text: &'t str, keyword: &str) -> impl Iterator<Item = (&'t str, &'t str)> {
    let all = text.lines().filter_map(|line| split_comment(line.trim_start()));
    all.filter(move |(found, ..)| *found == keyword).map(|(_, name, rest)| (name, rest))
}

/// What the `# TYPE` lines of a text say of each name. That is empty where two of them disagree.
pub(super) struct DeclaredTypes<'t> {
    types: HashMap<&'t str, &'t str>,
}

impl<'t> DeclaredTypes<'t> {
    pub(super) fn of(text: &'t str) -> Self {
        let mut types = HashMap::default();
        for (name, kind) in comments(text, "TYPE") {
            let known = types.entry(name).or_insert(kind.trim_end());
            if *known != kind.trim_end() {
                *known = "";
            }
        }
        Self { types }
    }

    /// Whether the sample is OpenMetrics's timestamp of when a series began.
    pub(super) fn is_start_timestamp(&self, sample: &str) -> bool {
        let of_stem = sample.strip_suffix("_created").and_then(|stem| self.types.get(stem));
        matches!(of_stem, Some(&("counter" | "histogram" | "summary")))
            && !self.types.contains_key(sample)
    }

    /// A sample that no `# TYPE` line accounts for is an untyped family of its own.
    pub(super) fn membership(&self, sample: &'t str) -> Membership<'t> {
        use DeclaredType::*;
        let (stem, ending) = sample.rsplit_once('_').unwrap_or_default();
        let type_of = |name| self.types.get(name).copied();
        let (declared_as, family, kind) = match (type_of(sample), type_of(stem), ending) {
            (Some("counter"), ..) => (sample, sample, Counter),
            (Some("gauge" | "info" | "stateset"), ..) => (sample, sample, Gauge),
            (Some("untyped" | "unknown"), ..) => (sample, sample, Untyped),
            (Some("summary"), ..) => (sample, sample, Summary),
            (Some("histogram"), ..) => (sample, sample, Histogram),
            (Some(_), ..) => (sample, sample, Invalid),
            (None, Some("counter"), "total") => (stem, sample, Counter),
            (None, Some("info"), "info") => (stem, sample, Gauge),
            (None, Some("histogram"), "bucket" | "sum" | "count") => (stem, stem, Histogram),
            (None, Some("summary"), "sum" | "count") => (stem, stem, Summary),
            (None, ..) => (sample, sample, Untyped),
        };
        Membership { family, declared_as, kind }
    }
}
