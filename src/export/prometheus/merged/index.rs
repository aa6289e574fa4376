//! Which family each sample line of a text belongs to, as its `# TYPE` lines say.
//!
//! The lines are sorted by family before any is parsed, so that one family at a time can be read.

use foldhash::HashMap;

use super::line::{sample_name, split_comment};
use crate::store::ExposedType;

/// A sample line and its [`Membership`]. A text can have millions, so this holds only where in the
/// line the names are.
pub(super) struct IndexedLine<'t> {
    pub(super) text: &'t str,
    pub(super) number: u32,
    pub(super) kind: DeclaredType,
    name_start: u32,
    family_length: u32,
    /// How much shorter than the family's name the declared one is.
    undeclared_length: u8,
}

impl<'t> IndexedLine<'t> {
    pub(super) fn family(&self) -> &'t str {
        &self.text[self.name_start as usize..][..self.family_length as usize]
    }

    pub(super) fn declared_as(&self) -> &'t str {
        &self.family()[..self.family_length as usize - usize::from(self.undeclared_length)]
    }
}

/// A malformed line is listed under the name that it starts with, and spoils only that family.
pub(super) fn sample_lines(text: &str) -> Vec<IndexedLine<'_>> {
    let types = DeclaredTypes::of(text);
    let mut lines = Vec::new();
    for (number, text) in (1..).zip(text.lines().map(str::trim_start)) {
        let name = sample_name(text);
        if !text.is_empty() && !text.starts_with('#') && !types.is_start_timestamp(name) {
            let Membership { family, declared_as, kind } = types.membership(name);
            lines.push(IndexedLine {
                text,
                number,
                kind,
                name_start: (name.as_ptr().addr() - text.as_ptr().addr()) as u32,
                family_length: family.len() as u32,
                undeclared_length: (family.len() - declared_as.len()) as u8,
            });
        }
    }
    lines.shrink_to_fit();
    lines.sort_unstable_by_key(|line| (line.family(), line.number));
    lines
}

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
struct Membership<'t> {
    /// The family's name in Prometheus text, where a counter's includes `_total`.
    family: &'t str,
    /// The name in its `# TYPE` and `# HELP` lines. In OpenMetrics a counter's has no `_total`.
    declared_as: &'t str,
    kind: DeclaredType,
}

/// The help of each name that has a `# HELP` line, still escaped.
pub(super) fn help_texts(text: &str) -> HashMap<&str, &str> {
    comments(text, "HELP").filter(|(_, help)| !help.is_empty()).collect()
}

/// The name and the rest of each comment with this keyword.
fn comments<'t>(text: &'t str, keyword: &str) -> impl Iterator<Item = (&'t str, &'t str)> {
    let all = text.lines().filter_map(|line| split_comment(line.trim_start()));
    let of_keyword = all.filter(move |(found, name, _)| *found == keyword && !name.is_empty());
    of_keyword.map(|(_, name, rest)| (name, rest))
}

/// What the `# TYPE` lines of a text say of each name. That is empty where two of them disagree.
struct DeclaredTypes<'t> {
    types: HashMap<&'t str, &'t str>,
}

impl<'t> DeclaredTypes<'t> {
    fn of(text: &'t str) -> Self {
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
    fn is_start_timestamp(&self, sample: &str) -> bool {
        let of_stem = sample.strip_suffix("_created").and_then(|stem| self.types.get(stem));
        matches!(of_stem, Some(&("counter" | "histogram" | "summary")))
            && !self.types.contains_key(sample)
    }

    /// A sample that no `# TYPE` line accounts for is an untyped family of its own.
    fn membership(&self, sample: &'t str) -> Membership<'t> {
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
