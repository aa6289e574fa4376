//! Counting requests as they arrive.

use http::request::Parts;

use crate::{
    names,
    request::{End, Feature, Head, Interest, Observer, Observers, Record, Setup, UploadWait},
    schema::{FamilyId, Kind, Metric, Subject, Use, Write},
};

const STARTED: Metric<'_> = Metric {
    name: names::STARTED,
    help: "HTTP requests that have arrived.",
    kind: Kind::Counter(Write::One),
    subject: Subject::Running,
};

pub(super) fn set_up(setup: &mut Setup, is_on: bool) {
    let counter = setup.declare(STARTED, Use::when(is_on));
    if is_on {
        setup.turn_on(Started { counter });
    }
}

struct Started {
    counter: FamilyId,
}

impl Feature for Started {
    fn on_start(&self, _: &mut Record<'_>, _: &Parts, observers: &mut Observers) {
        observers.add(StartCount { uncounted: Some(self.counter), upload_wait: UploadWait::Ends });
    }
}

/// Counts a request once its handler has had the chance to set its labels.
struct StartCount {
    /// The counter, until the request is counted in it.
    uncounted: Option<FamilyId>,
    /// The latest news of the request body.
    upload_wait: UploadWait,
}

impl StartCount {
    fn count(&mut self, record: &mut Record<'_>) {
        if let Some(counter) = self.uncounted.take() {
            record.count(counter.into());
        }
    }
}

impl Observer for StartCount {
    fn on_upload(&mut self, _: &mut Record<'_>, wait: UploadWait) {
        self.upload_wait = wait;
    }

    fn on_handler_pending(&mut self, record: &mut Record<'_>) {
        if let Some(counter) = self.uncounted
            && self.upload_wait == UploadWait::Ends
            && !record.labels().awaits_body(record.schema()[counter].labels)
        {
            self.count(record);
        }
    }

    fn on_head(&mut self, record: &mut Record<'_>, _: &Head<'_>) -> Interest {
        self.count(record);
        Interest::Nothing
    }

    fn on_end(&mut self, record: &mut Record<'_>, _: &End) {
        self.count(record);
    }
}
