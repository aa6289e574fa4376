use std::{fmt, sync::Arc};

use super::SharedRecord;
use crate::{
    admission::SeriesId,
    clock::{self, Seconds},
};

/// Something that outlives its request's response, such as a WebSocket. It comes from
/// [`RequestMetrics::session`](crate::RequestMetrics::session), and ends when it is dropped.
#[must_use = "the session ends when this is dropped"]
pub struct Session {
    /// `None` if the request is not measured.
    record: Option<Arc<SharedRecord>>,
    /// Its series in the gauge of open sessions.
    held: Option<SeriesId>,
    opened: Seconds,
}

impl Session {
    pub(super) fn open(record: Option<&Arc<SharedRecord>>) -> Self {
        let receipt =
            record.and_then(|record| record.update(|record, meter| record.open_session(meter)));
        Self {
            record: receipt.and(record).cloned(),
            held: receipt.and_then(|receipt| receipt.held),
            opened: receipt.map_or(0.0, |_| clock::now()),
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Some(record) = &self.record {
            let length = clock::between(self.opened, clock::now());
            record.update(|record, meter| record.close_session(meter, self.held, length));
        }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").finish_non_exhaustive()
    }
}
