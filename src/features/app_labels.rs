//! A request's labels for the app's own metrics.

use std::sync::Arc;

use metrics::Label;

use crate::request::{Observer, Served};

/// The labels stay the same for as long as the request's values do, whatever other requests admit.
/// A gauge that the app raises and later lowers is then one series.
pub(crate) fn of(request: &mut Served<'_>) -> Arc<[Label]> {
    let raw = request.record.labels();
    let mut values = Vec::new();
    for label in raw.given().iter() {
        values.extend([0xff, label.index() as u8]);
        values.extend_from_slice(raw.key_bytes(label));
    }
    let last = request.observers.find_or_add(LastAnswer::default);
    if last.values != values {
        *last = LastAnswer { values, labels: None };
    }
    Arc::clone(last.labels.get_or_insert_with(|| request.record.app_labels()))
}

#[derive(Default)]
struct LastAnswer {
    /// The request's labels and values when it was given.
    values: Vec<u8>,
    labels: Option<Arc<[Label]>>,
}

impl Observer for LastAnswer {}
