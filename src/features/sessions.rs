//! Things that outlive a request's response, such as WebSockets.

use std::{fmt, sync::Arc};

use metrics::Unit;

use crate::{
    admission::SeriesId,
    names,
    request::{Setup, SharedRequest},
    schema::{FamilyId, Kind, LabelId, Metric, Subject, Use, Write},
    store::Samples,
    util::clock::{self, Seconds},
};

const OPEN: Metric<'_> = Metric {
    name: names::SESSIONS_OPEN,
    help: "Sessions that are open, such as WebSockets.",
    kind: Kind::Gauge(Write::WhileHeld),
    subject: Subject::Fixed(&[LabelId::ROUTE]),
};

const DURATION: Metric<'_> = Metric {
    name: names::SESSION_DURATION,
    help: "How long sessions were open.",
    kind: Kind::Histogram(Some(Unit::Seconds), SECOND_TO_DAY),
    subject: Subject::Fixed(&[LabelId::ROUTE]),
};

const SECOND_TO_DAY: &[f64] = &[
    1.0, 5.0, 15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1_800.0, 3_600.0, 7_200.0, 21_600.0, 86_400.0,
];

#[derive(Clone, Copy)]
struct SessionFamilies {
    open: FamilyId,
    duration: FamilyId,
}

pub(super) fn set_up(setup: &mut Setup) {
    let families = SessionFamilies {
        open: setup.declare(OPEN, Use::OnDemand),
        duration: setup.declare(DURATION, Use::OnDemand),
    };
    setup.keep_ids(families);
}

/// Something that outlives its request's response, such as a WebSocket. It comes from
/// [`RequestMetrics::session`](crate::RequestMetrics::session), and ends when it is dropped.
#[must_use = "the session ends when this is dropped"]
pub struct Session {
    /// `None` if the request is not measured.
    request: Option<Arc<SharedRequest>>,
    /// Its series in the gauge of open sessions.
    held: Option<SeriesId>,
    opened: Seconds,
}

impl Session {
    pub(crate) fn open(request: Option<&Arc<SharedRequest>>) -> Self {
        let mut session = Self { request: None, held: None, opened: 0.0 };
        if let Some(request) = request {
            let SessionFamilies { open, .. } = request.meter().schema.ids();
            request.update(|served| {
                if !served.record.is_excluded() {
                    session.request = Some(Arc::clone(request));
                    session.held = served.record.count(open.into());
                    session.opened = clock::now();
                }
            });
        }
        session
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let Some(request) = &self.request else { return };
        let schema = &request.meter().schema;
        let SessionFamilies { duration, .. } = schema.ids();
        let mut samples = Samples::default();
        samples.add(&schema[duration], clock::between(self.opened, clock::now()));
        request.update(|served| served.record.release(self.held, &samples));
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").finish_non_exhaustive()
    }
}
