//! The series of one of the app's metrics, and the limit on their number.

use std::{hash::BuildHasher, sync::Arc};

use foldhash::HashMap;

use super::{
    app_labels::AppLabels,
    app_series::{AppMetric, AppSeries},
    gate::Passage,
    spelling::Spelling,
};
use crate::{
    clock::Seconds,
    encode::{LabelText, MetricFamily},
    refusals::Refusal,
};

#[derive(Debug)]
pub(super) struct AppFamily {
    pub(super) metric: Arc<AppMetric>,
    /// That of the name by which the app first used it.
    pub(super) spelling: Spelling,
    /// By the [identity](LabelText::identity) of their labels.
    series: HashMap<LabelText, Arc<AppSeries>>,
    /// The identity and labels of the series that takes the label sets past the limit.
    overflow: Option<(LabelText, AppLabels)>,
}

impl AppFamily {
    pub(super) fn new(metric: AppMetric, spelling: Spelling) -> Self {
        Self { metric: Arc::new(metric), spelling, series: HashMap::default(), overflow: None }
    }

    /// Finds or makes the series for these labels, or the overflow series if the metric is full.
    pub(super) fn series_for(
        &mut self,
        labels: AppLabels,
        max_series: Option<usize>,
    ) -> Result<Passage, Refusal> {
        let (identity, schema) = (labels.text().identity(), &self.metric.schema);
        if let Some(series) = self.series.get(&identity) {
            let is_same = series.lost_spellings == labels.lost_spellings;
            let passage = is_same.then(|| Passage { series: Arc::clone(series), folded: None });
            return passage.ok_or(Refusal::Label);
        }
        // The series without labels of its own is always kept, as it has no value to fold.
        let is_full = max_series.is_some_and(|max| self.places_taken() >= max)
            && labels.own_names(schema).next().is_some();
        let folded = is_full.then(|| self.series.hasher().hash_one(&identity));
        let (identity, labels) = if is_full {
            let (identity, labels) = self.overflow.get_or_insert_with(|| {
                let labels = labels.folded(schema);
                (labels.text().identity(), labels)
            });
            (identity.clone(), &*labels)
        } else {
            (identity, &labels)
        };
        let new = || Arc::new(AppSeries::new(Arc::clone(&self.metric), labels));
        Ok(Passage { series: Arc::clone(self.series.entry(identity).or_insert_with(new)), folded })
    }

    /// The number of series that count towards the limit: all but the overflow series.
    fn places_taken(&self) -> usize {
        let overflow = self.overflow.as_ref().and_then(|(identity, _)| self.series.get(identity));
        self.series.len() - usize::from(overflow.is_some())
    }

    /// Drops the series that have had no handle for `idle`, and returns whether any is left.
    pub(super) fn expire(&mut self, idle: Seconds, now: Seconds) -> bool {
        self.series.retain(|_, series| {
            let is_held = Arc::strong_count(series) > 1;
            if is_held {
                series.mark_used(now);
            }
            is_held || now - series.last_used() < idle
        });
        !self.series.is_empty()
    }

    pub(super) fn read(&self, help: Option<Arc<str>>) -> MetricFamily {
        MetricFamily {
            name: Arc::clone(&self.metric.name),
            help,
            kind: self.metric.kind.clone(),
            series: self.series.values().map(|series| series.read()).collect(),
        }
    }
}
