//! Reads the text of `merge_text` into families, so that every format can show them.
//!
//! The parser is this crate's own because no library fits: prometheus-parse cuts label values at a
//! comma and skips lines in silence, and openmetrics-parser is under the LGPL.

mod family;
mod index;
mod line;

use std::fmt::Display;

use self::family::{FamilyReader, Flaw};
pub(crate) use self::line::SampleLine;
use crate::{
    schema::{Refusal, Schema},
    store::MetricFamily,
};

/// A longer text is left out whole.
const MAX_TEXT_BYTES: usize = 16 << 20;

/// The sound families of `text`, with the default labels and at most `max_series` series each.
/// What is left out is counted, and the warning names `source`.
pub(crate) fn read(
    text: &str,
    source: &dyn Display,
    schema: &Schema,
    max_series: Option<usize>,
) -> Vec<MetricFamily> {
    if text.len() > MAX_TEXT_BYTES {
        let message = format!(
            "the text of {source} is left out, because it is over {} MiB; give it fewer series",
            MAX_TEXT_BYTES >> 20
        );
        schema.refuse(Refusal::Text, &format!("size of {source}"), message);
        return Vec::new();
    }
    let lines = index::sample_lines(text);
    let by_family = || lines.chunk_by(|a, b| a.family() == b.family());
    let mut reader = FamilyReader::new(text, &lines, schema);
    let mut families = Vec::with_capacity(by_family().count());
    for lines in by_family() {
        let name = lines[0].family();
        match reader.read(lines) {
            Ok(mut family) => {
                if let Some(max) = max_series.filter(|max| family.series.len() > *max) {
                    family.series.truncate(max);
                    let message = format!(
                        "the metric {name:.200} of {source} has more label sets than \
                         `max_app_series`, so the rest are left out; raise the limit"
                    );
                    schema.refuse(Refusal::SeriesLimit, name, message);
                }
                families.push(family);
            }
            // What looks like a name in a malformed line may be the tail of a client's label value,
            // so the warning is one for each source and does not repeat the name.
            Err(flaw @ Flaw::Line(_)) => {
                let message = format!(
                    "a metric of {source} is left out, because {flaw}; make the hook return \
                     Prometheus text or OpenMetrics, with its label values escaped"
                );
                schema.refuse(flaw.refusal(), &format!("syntax of {source}"), message);
            }
            Err(flaw) => {
                let message = format!(
                    "the metric {name:.200} of {source} is left out, because {flaw}; mend it in \
                     its registry"
                );
                schema.refuse(flaw.refusal(), name, message);
            }
        }
    }
    families
}
