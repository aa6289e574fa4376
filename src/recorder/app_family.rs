//! The series of one of the app's metrics, and the limit on their number.

use std::{hash::BuildHasher, sync::Arc};

use foldhash::HashMap;

use super::{
    app_labels::AppLabels,
    app_series::{AppMetric, AppSeries},
    spelling::Spelling,
};
use crate::{
    clock::Seconds,
    refusals::Refusal,
    store::{LabelText, MetricFamily},
};

/// The series that a key records into.
pub(super) struct Passage {
    pub(super) series: Arc<AppSeries>,
    /// The hash of the key's labels, if its metric is full and `series` is the overflow series.
    pub(super) folded: Option<u64>,
}

#[derive(Debug)]
pub(super) struct AppFamily {
    pub(super) metric: Arc<AppMetric>,
    /// The spelling of the name by which the app first used the metric.
    pub(super) spelling: Spelling,
    /// A family that was first used later has a higher number.
    pub(super) number: u64,
    /// By the [identity](LabelText::identity) of their labels.
    series: HashMap<LabelText, Arc<AppSeries>>,
    /// The identity and labels of the series that takes the label sets past the limit.
    overflow: Option<(LabelText, AppLabels)>,
}

impl AppFamily {
    pub(super) fn new(metric: AppMetric, spelling: Spelling, number: u64) -> Self {
        Self {
            metric: Arc::new(metric),
            spelling,
            number,
            series: HashMap::default(),
            overflow: None,
        }
    }

    /// Finds or makes the series for these labels, or the overflow series if the metric is full.
    pub(super) fn series_for(
        &mut self,
        labels: AppLabels,
        max_series: Option<usize>,
    ) -> Result<Passage, Refusal> {
        let schema = &self.metric.schema;
        let identity = labels.text().identity();
        if let Some(series) = self.series.get(&identity) {
            if series.lost_spellings != labels.lost_spellings {
                return Err(Refusal::Label);
            }
            return Ok(Passage { series: Arc::clone(series), folded: None });
        }
        let new = |labels| Arc::new(AppSeries::new(Arc::clone(&self.metric), labels));
        let has_room = max_series.is_none_or(|max| self.limited_series() < max);
        // The series without labels of its own is always kept, as it has no value to fold.
        if has_room || !labels.has_own(schema) {
            let series = new(&labels);
            self.series.insert(identity, Arc::clone(&series));
            return Ok(Passage { series, folded: None });
        }
        let folded = Some(self.series.hasher().hash_one(&identity));
        let (identity, labels) = self.overflow.get_or_insert_with(|| {
            let labels = labels.clone().folded(schema);
            (labels.text().identity(), labels)
        });
        let series = self.series.entry(identity.clone()).or_insert_with(|| new(labels));
        Ok(Passage { series: Arc::clone(series), folded })
    }

    /// The number of series that count towards the limit: all but the overflow series.
    fn limited_series(&self) -> usize {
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
