//! OpenMetrics 1.0. It has the same samples as the text format: a family that its stricter rules
//! would rename or refuse gets the type `unknown` instead.

use foldhash::HashSet;

use super::{
    Family, Kind, Snapshot, Value,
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

/// The family's name if it can keep its type, which takes more names than in the text format.
fn typed_name<'f>(family: &'f Family, taken: &mut HashSet<String>) -> Option<&'f str> {
    let name = &*family.name;
    let mut values = family.series.iter().map(|series| &series.value);
    let name = match &family.kind {
        Kind::Gauge => return Some(name),
        Kind::Counter => name
            .strip_suffix("_total")
            .filter(|stem| !stem.is_empty() && taken.insert((*stem).to_owned()))?,
        Kind::Histogram(bounds) => (bounds[0] >= 0.0 && values.all(only_grows)).then_some(name)?,
        Kind::Summary(_) => values.all(only_grows).then_some(name)?,
    };
    taken.insert(format!("{name}_created")).then_some(name)
}

/// OpenMetrics has no negative sums or quantiles.
fn only_grows(value: &Value) -> bool {
    match value {
        Value::Histogram(histogram) => histogram.sum >= 0.0,
        Value::Summary { quantiles, sum, .. } => quantiles.iter().chain([sum]).all(|x| *x >= 0.0),
        Value::Integer(_) | Value::Float(_) => true,
    }
}
