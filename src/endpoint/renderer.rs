//! Makes scrapes, on the meter's thread.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex},
};

use futures_channel::oneshot;

use super::{ScrapeBody, outbox::Outbox};
use crate::{
    encode::{Format, Snapshot},
    lock::lock,
    meter::Meter,
    recorder::AppRecorder,
};

pub(crate) type Hook = Arc<Mutex<dyn FnMut() + Send>>;

pub(super) struct Renderer {
    pub(super) meter: Meter,
    pub(super) recorder: Arc<AppRecorder>,
    hooks: Vec<Hook>,
    waiting: Mutex<Vec<(Format, oneshot::Sender<ScrapeBody>)>>,
    outbox: Mutex<Outbox>,
}

impl Renderer {
    pub(super) fn new(meter: Meter, recorder: Arc<AppRecorder>, hooks: Vec<Hook>) -> Self {
        Self { meter, recorder, hooks, waiting: Mutex::default(), outbox: Mutex::default() }
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        for hook in &self.hooks {
            // The panic hook has reported a panic, and the scrape must still answer.
            let run = || metrics::with_local_recorder(&self.recorder, &mut *lock(hook));
            let _ = catch_unwind(AssertUnwindSafe(run));
        }
        let mut families = self.meter.shared().store.snapshot();
        families.extend(self.recorder.snapshot());
        Snapshot::new(families)
    }

    /// `None` if there is no room for another scrape, or no thread to make it.
    pub(super) async fn render(self: &Arc<Self>, format: Format) -> Option<ScrapeBody> {
        let (reply, body) = oneshot::channel();
        lock(&self.waiting).push((format, reply));
        let renderer = Arc::clone(self);
        if !self.meter.shared().worker.submit(move || renderer.answer_all()) {
            lock(&self.waiting).clear();
        }
        body.await.ok()
    }

    /// Scrapes that wait together share one snapshot. It is taken after the last of them arrived,
    /// so none is stale.
    fn answer_all(&self) {
        let mut waiting = std::mem::take(&mut *lock(&self.waiting));
        waiting.retain(|(_, reply)| !reply.is_canceled());
        if waiting.is_empty() {
            return;
        }
        let (snapshot, outbox) = (self.snapshot(), &mut *lock(&self.outbox));
        while let Some(&(format, _)) = waiting.first()
            && outbox.make_room()
        {
            let rendering = outbox.hold(format.encode(&snapshot));
            for (_, reply) in waiting.extract_if(.., |(wanted, _)| *wanted == format) {
                // An error only means that this scraper hung up.
                let _ = reply.send(outbox.body(rendering.clone()));
            }
        }
    }
}
