//! The SDK's histograms, as a foreign recorder that takes no counter and no gauge.

use std::sync::Arc;

use foldhash::HashMap;
use opentelemetry::{
    KeyValue,
    metrics::{Histogram, Meter},
};

use super::{attributes::Attributes, instrument::Instrument};
use crate::{
    schema::{Family, FamilyId, MetricType, Pair, Schema},
    store::{Backend, Foreign, Writer},
};

/// Makes those of `instruments` that are histograms.
pub(crate) fn histograms(sdk: &Meter, instruments: &[Instrument], schema: &Schema) -> Foreign {
    let mut by_family = HashMap::default();
    for instrument in instruments {
        if let MetricType::Histogram(layout) = &schema[instrument.family].kind {
            let histogram = sdk
                .f64_histogram(instrument.name.clone())
                .with_description(instrument.description.clone())
                .with_unit(instrument.unit)
                .with_boundaries(layout.bounds.to_vec())
                .build();
            by_family.insert(instrument.family, (histogram, instrument.attributes.clone()));
        }
    }
    Foreign::new(Arc::new(Histograms(by_family)))
}

struct Histograms(HashMap<FamilyId, (Histogram<f64>, Attributes)>);

impl Backend for Histograms {
    fn writer(self: Arc<Self>, family: &Family, labels: &[Pair]) -> Option<Box<dyn Writer>> {
        let (histogram, attributes) = self.0.get(&family.id)?;
        Some(Box::new(Series { histogram: histogram.clone(), attributes: attributes.of(labels) }))
    }
}

struct Series {
    histogram: Histogram<f64>,
    attributes: Vec<KeyValue>,
}

impl Writer for Series {
    fn increment(&self, _: u64) {
        unreachable!("the series is a histogram's");
    }

    fn set(&self, _: f64) {
        unreachable!("the series is a histogram's");
    }

    fn record(&self, value: f64, count: usize) {
        for _ in 0..count {
            self.histogram.record(value, &self.attributes);
        }
    }
}
