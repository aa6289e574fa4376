//! Counters and gauges, which the SDK reads from the store at each export.

use opentelemetry::metrics::{self as sdk, AsyncInstrumentBuilder};

use super::instrument::Instrument;
use crate::{
    meter::Meter,
    schema::{FamilyId, LabelId, MetricType, Pair, Write},
};

/// Makes those of `instruments` that are counters or gauges. They keep `meter` alive for as long as
/// the SDK lives, so that its last export has the last counts.
pub(crate) fn observe(sdk: &sdk::Meter, instruments: Vec<Instrument>, meter: &Meter) {
    for instrument in instruments {
        let family = &meter.shared().schema[instrument.family];
        let (name, meter) = (instrument.name.clone(), meter.clone());
        match (&family.kind, family.write) {
            (MetricType::Histogram(_), _) => {}
            (MetricType::Counter, Write::Samples) => {
                reading(sdk.f64_observable_counter(name), instrument, meter, |sum| sum).build();
            }
            (MetricType::Counter, _) => {
                reading(sdk.u64_observable_counter(name), instrument, meter, |n| n as u64).build();
            }
            (MetricType::Gauge, Write::WhileHeld) => {
                let builder = sdk.i64_observable_up_down_counter(name);
                reading(builder, instrument, meter, |n| n as i64).build();
            }
            (MetricType::Gauge, _) => {
                reading(sdk.f64_observable_gauge(name), instrument, meter, |level| level).build();
            }
        }
    }
}

/// Has an observable instrument read its family's series, whose values `convert` gives its type.
fn reading<I, T: 'static>(
    builder: AsyncInstrumentBuilder<'_, I, T>,
    Instrument { family, description, unit, attributes, .. }: Instrument,
    meter: Meter,
    convert: fn(f64) -> T,
) -> AsyncInstrumentBuilder<'_, I, T> {
    builder.with_description(description).with_unit(unit).with_callback(move |observer| {
        for (labels, value) in values(&meter, family) {
            observer.observe(convert(value), &attributes.of(&labels));
        }
    })
}

fn values(meter: &Meter, family: FamilyId) -> Vec<(Vec<Pair>, f64)> {
    let schema = &meter.shared().schema;
    if family != FamilyId::APP_REFUSED {
        return meter.shared().store.values(family);
    }
    // Refusals are counted outside the store.
    let series = schema.refusals.counts.read().into_iter().map(|(reason, refused)| {
        let reason = (schema.labels[LabelId::REASON].exposed.clone(), reason.into());
        ([&[reason], &*schema.labels.defaults].concat(), refused.count as f64)
    });
    series.collect()
}
