//! OpenMetrics 1.0. It has the same samples as the text format: a family that its stricter rules
//! would rename or refuse gets the type `unknown` instead.

use foldhash::HashSet;

use super::{
    ExposedType, MetricFamily, MetricPoint, Snapshot,
    lines::{Lines, type_name},
};

pub(super) fn open_metrics(snapshot: &Snapshot) -> String {
    let mut taken =
        HashSet::from_iter(snapshot.0.iter().flat_map(|family| family.kind.names(&family.name)));
    let mut lines = Lines::new(snapshot, true);
    for family in &snapshot.0 {
        if let Some(name) = typed_name(family, &mut taken) {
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

/// The family's name in OpenMetrics, or `None` if it must be written as `unknown`. A typed family
/// reserves more names than in the text format, and this adds them to `taken`.
fn typed_name<'f>(family: &'f MetricFamily, taken: &mut HashSet<String>) -> Option<&'f str> {
    let name = &*family.name;
    let mut values = family.series.iter().map(|series| &series.value);
    let name = match &family.kind {
        ExposedType::Gauge => return Some(name),
        ExposedType::Untyped => return None,
        ExposedType::Counter => name
            .strip_suffix("_total")
            .filter(|_| values.all(is_non_negative))
            .filter(|stem| !stem.is_empty() && taken.insert((*stem).to_owned()))?,
        ExposedType::Histogram(bounds) => (bounds.iter().all(|bound| *bound >= 0.0)
            && values.all(is_non_negative))
        .then_some(name)?,
        ExposedType::Summary(_) => values.all(is_non_negative).then_some(name)?,
    };
    taken.insert(format!("{name}_created")).then_some(name)
}

/// OpenMetrics forbids a counter or a sum that is negative or NaN, and a negative quantile.
fn is_non_negative(value: &MetricPoint) -> bool {
    match value {
        MetricPoint::Integer(_) => true,
        MetricPoint::Float(float) => *float >= 0.0,
        MetricPoint::Histogram(histogram) => histogram.sum >= 0.0,
        MetricPoint::Summary { quantiles, sum, .. } => {
            *sum >= 0.0 && !quantiles.iter().any(|quantile| *quantile < 0.0)
        }
    }
}
