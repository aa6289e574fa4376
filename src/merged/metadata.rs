//! The `# TYPE` and `# HELP` lines of a text, which say what family each sample belongs to.

use foldhash::HashMap;

use super::line::split_comment;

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

/// The family that a sample belongs to.
#[derive(Clone, Copy, Debug)]
pub(super) struct Membership<'t> {
    /// The family's name in Prometheus text, where a counter's includes `_total`.
    pub(super) family: &'t str,
    pub(super) kind: DeclaredType,
    /// Still escaped.
    pub(super) help: Option<&'t str>,
}

#[derive(Default)]
pub(super) struct TextMetadata<'t> {
    types: HashMap<&'t str, &'t str>,
    help: HashMap<&'t str, &'t str>,
}

impl<'t> TextMetadata<'t> {
    pub(super) fn of(text: &'t str) -> Self {
        let mut metadata = Self::default();
        for comment in text.lines().filter_map(|line| split_comment(line.trim_start())) {
            match comment {
                ("HELP", name, help) if !help.is_empty() => _ = metadata.help.insert(name, help),
                ("TYPE", name, kind) => {
                    let known = metadata.types.entry(name).or_insert(kind.trim_end());
                    if *known != kind.trim_end() {
                        *known = "";
                    }
                }
                _ => {}
            }
        }
        metadata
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
        Membership { family, kind, help: self.help.get(declared_as).copied() }
    }
}
