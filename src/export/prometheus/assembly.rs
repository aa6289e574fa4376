//! Puts families from several origins into one valid scrape.
//!
//! This is the scrape's part of [the rule for names](crate::schema::clashes). The first family that has a
//! series under a name keeps it, with the names of its samples.

use std::{mem, sync::Arc};

use foldhash::{HashMap, HashSet};

use super::encode::Snapshot;
use crate::{
    schema::{FamilyId, Refusal, Schema},
    store::{MetricFamily, TimeSeries, is_taken},
};

/// Who recorded a family.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    Layer,
    App,
    MergedText,
}

pub(super) struct Assembly<'s> {
    schema: &'s Schema,
    /// A family that has joined another, or is left out, stays here with no series.
    families: Vec<MetricFamily>,
    /// The position in `families` of the one that has each name.
    owners: HashMap<Arc<str>, usize>,
    /// The name of the counter of refusals. It is set aside, because that counter comes last.
    refusals: Option<Arc<str>>,
}

impl<'s> Assembly<'s> {
    pub(super) fn new(schema: &'s Schema) -> Self {
        let refusals = schema.enabled().find(|family| family.id == FamilyId::APP_REFUSED);
        let refusals = refusals.map(|family| Arc::clone(&family.exposed));
        Self { schema, families: Vec::new(), owners: HashMap::default(), refusals }
    }

    /// Adds families in their order. One whose name is taken is left out, counted and logged.
    pub(super) fn add(&mut self, origin: Origin, families: Vec<MetricFamily>) {
        let first = self.families.len();
        self.families.extend(families.into_iter().filter(|family| !family.series.is_empty()));
        self.owners.reserve(self.families.len() - first);
        for position in first..self.families.len() {
            let family = &self.families[position];
            let name = Arc::clone(&family.name);
            if self.is_free(family) {
                self.owners.insert(name, position);
            } else if let Some(&owner) = self.owners.get(&name)
                && self.may_join(&self.families[owner], family, origin)
            {
                let series = mem::take(&mut self.families[position].series);
                self.families[owner].series.extend(series);
            } else {
                self.families[position].series.clear();
                let message = format!(
                    "the metric {name:.200} is left out of the scrape, because the layer, the app \
                     or a text of `merge_text` already has a metric or sample of that name; rename \
                     one of them, the layer's with `rename_metric`"
                );
                self.schema.refuse(Refusal::Name, &name, message);
            }
        }
    }

    pub(super) fn finish(mut self, refusals: MetricFamily) -> Snapshot {
        self.families.push(refusals);
        Snapshot::new(self.families)
    }

    fn is_free(&self, family: &MetricFamily) -> bool {
        let find = |name: &str| Some(&self.families[*self.owners.get(name)?]);
        let mut names = family.kind.names(&family.name);
        names.all(|name| !is_taken(&name, find) && self.refusals.as_deref() != Some(&name))
    }

    /// Whether `later` is more of the metric that `earlier` is, as from a second meter or a second
    /// copy of a library, and one family can show both.
    fn may_join(&self, earlier: &MetricFamily, later: &MetricFamily, origin: Origin) -> bool {
        let is_same_metric =
            earlier.help == later.help || origin == Origin::App && self.is_apart_from_layer(later);
        // Prometheus takes a whole family as native or classic, by its first series.
        let is_native = |family: &MetricFamily| family.series.iter().any(TimeSeries::is_native);
        is_same_metric
            && earlier.can_show(later)
            && is_native(earlier) == is_native(later)
            && are_disjoint(earlier, later)
    }

    /// Whether each series has a label that the layer never gives its own metric of this name.
    fn is_apart_from_layer(&self, family: &MetricFamily) -> bool {
        let labels = &self.schema.labels;
        let Some(ours) = self.schema.enabled().find(|ours| ours.exposed == family.name) else {
            return false;
        };
        let is_ours = |name: &str, value: &str| {
            ours.labels.iter().any(|label| *labels[label].exposed == *name)
                || ours.own_label.as_ref().is_some_and(|(own, _)| **own == *name)
                || labels.defaults.iter().any(|pair| *pair.0 == *name && *pair.1 == *value)
        };
        family
            .series
            .iter()
            .all(|series| series.labels.pairs().any(|(name, value)| !is_ours(name, &value)))
    }
}

fn are_disjoint(a: &MetricFamily, b: &MetricFamily) -> bool {
    let identities = HashSet::from_iter(a.series.iter().map(|series| series.labels.identity()));
    b.series.iter().all(|series| !identities.contains(&series.labels.identity()))
}
