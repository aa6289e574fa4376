//! Puts families from several origins into one valid scrape. The first to take a name keeps it.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::encode::{MetricFamily, MetricPoint, Snapshot, TimeSeries};

/// A family was left out, because an earlier one has its name or that of one of its samples.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Clash(pub(super) Arc<str>);

#[derive(Default)]
pub(super) struct Assembly {
    families: HashMap<Arc<str>, MetricFamily>,
    /// The names of those families and of their samples.
    taken: HashSet<String>,
}

impl Assembly {
    /// Adds a family. It may join an earlier one of its name if both are parts of one metric, as
    /// from two copies of a library: they have the same type and help, and no series in common.
    pub(super) fn add(&mut self, family: MetricFamily) -> Result<(), Clash> {
        self.add_if(family, |earlier, later| {
            // Prometheus takes a family as native or classic by its first series.
            let is_classic = !earlier.series.iter().chain(&later.series).any(is_native);
            earlier.help == later.help && is_classic && are_disjoint(earlier, later)
        })
    }

    /// Adds a family whose series the gate has already found fit to join the layer's.
    pub(super) fn add_vetted(&mut self, family: MetricFamily) -> Result<(), Clash> {
        self.add_if(family, |_, _| true)
    }

    fn add_if(
        &mut self,
        mut family: MetricFamily,
        may_join: impl FnOnce(&MetricFamily, &MetricFamily) -> bool,
    ) -> Result<(), Clash> {
        if let Some(earlier) = self.families.get_mut(&family.name)
            && earlier.kind == family.kind
            && may_join(earlier, &family)
        {
            earlier.series.append(&mut family.series);
        } else if family.kind.names(&family.name).any(|name| self.taken.contains(&name)) {
            return Err(Clash(family.name));
        } else {
            self.taken.extend(family.kind.names(&family.name));
            self.families.insert(Arc::clone(&family.name), family);
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Snapshot {
        Snapshot::new(self.families.into_values().collect())
    }
}

fn is_native(series: &TimeSeries) -> bool {
    let MetricPoint::Histogram(histogram) = &series.value else { return false };
    histogram.extras.as_ref().is_some_and(|extras| extras.native.is_some())
}

fn are_disjoint(a: &MetricFamily, b: &MetricFamily) -> bool {
    let identities = HashSet::from_iter(a.series.iter().map(|series| series.labels.identity()));
    identities.is_empty()
        || b.series.iter().all(|series| !identities.contains(&series.labels.identity()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        encode::{self, ExposedType, LabelText},
        histogram::{Histogram, Layout},
    };

    fn family(name: &str, kind: ExposedType, labels: &[(&str, &str)]) -> MetricFamily {
        let labels = LabelText::new(labels.iter().copied());
        let series = TimeSeries { labels, value: MetricPoint::Integer(1), start: None };
        MetricFamily { name: name.into(), help: None, kind, series: vec![series] }
    }

    #[test]
    fn only_another_part_of_the_same_metric_joins_a_family() {
        let gauge = |labels| family("g", ExposedType::Gauge, labels);
        let mut assembly = Assembly::default();
        assembly.add(gauge(&[("a", "1"), ("b", "2")])).unwrap();
        assembly.add(gauge(&[("a", "2")])).unwrap();
        for clashing in [
            gauge(&[("b", "2"), ("c", ""), ("a", "1")]),
            MetricFamily { help: Some("Another.".into()), ..gauge(&[]) },
            family("g", ExposedType::Counter, &[]),
        ] {
            assert_eq!(assembly.add(clashing), Err(Clash("g".into())));
        }
        let text = encode::text(&assembly.finish());
        assert_eq!(text, "# TYPE g gauge\ng{a=\"1\",b=\"2\"} 1\ng{a=\"2\"} 1\n\n");
    }

    #[test]
    fn a_histogram_keeps_its_samples_names_and_is_never_part_native() {
        let histogram = |native, value| {
            let layout = Layout { bounds: [1.0].into(), native, exemplars: false };
            let mut family = family("h", ExposedType::Histogram([1.0].into()), &[("k", value)]);
            family.series[0].value = MetricPoint::Histogram(Histogram::new(&layout).into());
            family
        };
        let mut assembly = Assembly::default();
        assembly.add(histogram(true, "a")).unwrap();
        assert!(assembly.add(histogram(false, "b")).is_err());
        assert!(assembly.add_vetted(family("h_sum", ExposedType::Gauge, &[])).is_err());
    }
}
