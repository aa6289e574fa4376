//! OpenMetrics 1.0. It has the same samples as the text format: a family that its stricter rules
//! would rename or refuse gets the type `unknown` instead.

use super::{
    Snapshot,
    lines::{Dialect, Lines, type_name},
};
use crate::store::{ExposedType, MetricFamily, MetricPoint, is_taken};

pub(super) fn open_metrics(snapshot: &Snapshot) -> String {
    let mut lines = Lines::new(snapshot, Dialect::OpenMetrics);
    for family in snapshot.families() {
        if let Some(name) = typed_name(family, snapshot) {
            lines.header(name, family, type_name(&family.kind));
            lines.samples(family, |_| true);
            continue;
        }
        for suffix in family.kind.suffixes() {
            lines.header(&format!("{}{suffix}", family.name), family, "unknown");
            lines.samples(family, |line| line == *suffix);
        }
    }
    lines.out + "# EOF\n"
}

/// The family's name in OpenMetrics, or `None` if it must be written as `unknown`.
///
/// A counter's name there has no `_total`, and any type but a gauge reserves its name with
/// `_created` too. So a family can clash in OpenMetrics that does not in the text format.
fn typed_name<'f>(family: &'f MetricFamily, snapshot: &Snapshot) -> Option<&'f str> {
    let is_free = |name: &str| !is_taken(name, |name| snapshot.find(name));
    let name = match &family.kind {
        ExposedType::Gauge => return Some(&family.name),
        ExposedType::Untyped => return None,
        ExposedType::Counter => family.name.strip_suffix("_total").filter(|stem| {
            !stem.is_empty() && is_free(stem) && !is_reserved_for_start(stem, snapshot)
        })?,
        ExposedType::Histogram(_) | ExposedType::Summary(_) => &family.name,
    };
    let is_typed =
        family.fits_its_type() && is_non_negative(family) && is_free(&format!("{name}_created"));
    is_typed.then_some(name)
}

/// Whether `name` ends in `_created`, and a family may reserve it for when its series began.
fn is_reserved_for_start(name: &str, snapshot: &Snapshot) -> bool {
    let Some(stem) = name.strip_suffix("_created") else { return false };
    let kind_of = |name: &str| snapshot.find(name).map(|family| &family.kind);
    matches!(kind_of(stem), Some(ExposedType::Histogram(_) | ExposedType::Summary(_)))
        || matches!(kind_of(&format!("{stem}_total")), Some(ExposedType::Counter))
}

/// OpenMetrics forbids a counter or a sum that is negative or NaN, and a negative bound or quantile.
fn is_non_negative(family: &MetricFamily) -> bool {
    let has_negative_bound =
        matches!(&family.kind, ExposedType::Histogram(bounds) if bounds.iter().any(|b| *b < 0.0));
    !has_negative_bound
        && family.series.iter().all(|series| match &series.value {
            MetricPoint::Integer(_) => true,
            MetricPoint::Float(float) => *float >= 0.0,
            MetricPoint::Histogram(histogram) => histogram.sum >= 0.0,
            MetricPoint::Distribution(lines) => {
                lines.sum.is_some_and(|sum| sum >= 0.0)
                    && !lines.points.iter().any(|&(point, value)| point < 0.0 || value < 0.0)
            }
        })
}
