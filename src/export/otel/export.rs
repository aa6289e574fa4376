//! Counters and gauges, which the SDK reads from the store at each export.

use std::sync::{Arc, Mutex, OnceLock};

use foldhash::HashMap;
use opentelemetry::{
    KeyValue,
    metrics::{self as sdk, AsyncInstrumentBuilder},
};

use super::{attributes::Attributes, conventions::TOKEN, instrument::Instrument, totals::Totals};
use crate::{
    meter::Meter,
    schema::{FamilyId, MetricType, Write},
    util::lock,
};

/// Makes those of `instruments` that are counters or gauges. They keep `meter` alive for as long as
/// the SDK lives, so that its last export has the last counts.
pub(crate) fn observe(sdk: &sdk::Meter, instruments: Vec<Instrument>, meter: &Meter) {
    let schema = &meter.shared().schema;
    let exports = Arc::new(Exports::new(&instruments, meter.clone()));
    for instrument in instruments {
        let (family, name) = (&schema[instrument.family], instrument.name.clone());
        let exports = Arc::clone(&exports);
        match (&family.kind, family.write) {
            (MetricType::Histogram(_), _) => {}
            (MetricType::Counter, Write::Samples) if instrument.unit != TOKEN => {
                reading(sdk.f64_observable_counter(name), instrument, exports, |sum| sum).build();
            }
            (MetricType::Counter, _) => {
                let builder = sdk.u64_observable_counter(name);
                reading(builder, instrument, exports, |n| n as u64).build();
            }
            (MetricType::Gauge, Write::WhileHeld) => {
                let builder = sdk.i64_observable_up_down_counter(name);
                reading(builder, instrument, exports, |n| n as i64).build();
            }
            (MetricType::Gauge, _) => {
                reading(sdk.f64_observable_gauge(name), instrument, exports, |level| level).build();
            }
        }
    }
}

/// Has an observable instrument read its family's series, whose values `convert` gives its type.
fn reading<I, T: 'static>(
    builder: AsyncInstrumentBuilder<'_, I, T>,
    Instrument { family, description, unit, attributes, .. }: Instrument,
    exports: Arc<Exports>,
    convert: fn(f64) -> T,
) -> AsyncInstrumentBuilder<'_, I, T> {
    builder.with_description(description).with_unit(unit).with_callback(move |observer| {
        exports.read(family, &attributes, |value, of| observer.observe(convert(value), of));
    })
}

/// What the callbacks of one meter's instruments share.
struct Exports {
    meter: Meter,
    /// The family whose callback begins each export. The SDK keeps to one order, but leaves out an
    /// instrument that a view drops.
    first: OnceLock<FamilyId>,
    counters: Mutex<HashMap<FamilyId, Totals>>,
}

impl Exports {
    fn new(instruments: &[Instrument], meter: Meter) -> Self {
        let schema = &meter.shared().schema;
        let mut counters = HashMap::default();
        for Instrument { family, attributes, .. } in instruments {
            if matches!(schema[*family].kind, MetricType::Counter) {
                counters.insert(*family, Totals::new(attributes.clone(), schema.limits.label_sets));
            }
        }
        meter.shared().store.keep_counts_until_taken();
        Self { meter, first: OnceLock::new(), counters: Mutex::new(counters) }
    }

    /// Shows `observe` the value and the attributes of each of a family's series.
    fn read(&self, family: FamilyId, attributes: &Attributes, observe: impl Fn(f64, &[KeyValue])) {
        let store = &self.meter.shared().store;
        // What one reader's callback observes goes to every reader. The lock keeps an older total
        // from overwriting a newer one.
        let mut counters = lock(&self.counters);
        if *self.first.get_or_init(|| family) == family {
            for series in store.take_counts() {
                if let Some(totals) = counters.get_mut(&series.family) {
                    totals.add(&series.labels, series.value);
                }
            }
            counters.values_mut().for_each(Totals::drop_freed);
        }
        if let Some(totals) = counters.get_mut(&family) {
            totals.observe(observe);
        } else {
            for series in store.levels(family) {
                observe(series.value, &attributes.of(&series.labels));
            }
        }
    }
}
