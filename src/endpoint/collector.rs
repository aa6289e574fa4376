//! Gathers all that one scrape shows.

use std::{sync::Arc, time::Duration};

use super::{
    assembly::{Assembly, Origin},
    hooks::{HookList, Hooks, RunOn},
};
use crate::{encode::Snapshot, merged, meter::Meter, recorder::AppRecorder, schema::Schema};

pub(super) struct Collector {
    pub(super) meter: Meter,
    pub(super) recorder: Arc<AppRecorder>,
    pub(super) hooks: Hooks,
}

impl Collector {
    pub(super) fn new(meter: Meter, recorder: Arc<AppRecorder>, hooks: HookList) -> Self {
        let hooks = Hooks::new(hooks, Arc::clone(&recorder), meter.clone());
        Self { meter, recorder, hooks }
    }

    pub(super) fn schema(&self) -> &Arc<Schema> {
        &self.meter.shared().schema
    }

    /// Runs the hooks that block, and reads every family. The layer's come first, so they keep
    /// their names, then the app's, and then those of each merged text.
    pub(super) fn snapshot(&self, run_hooks_on: RunOn, time_left: Duration) -> Snapshot {
        let texts = self.hooks.run_blocking(run_hooks_on, time_left);
        let schema = self.schema();
        let mut assembly = Assembly::new(schema);
        assembly.add(Origin::Layer, self.meter.shared().store.snapshot());
        assembly.add(Origin::App, self.recorder.snapshot());
        for (site, text) in texts {
            let families = merged::read(text, &site, schema, self.recorder.max_series());
            assembly.add(Origin::MergedText, families);
        }
        assembly.finish(self.meter.shared().store.snapshot_of_refusals())
    }
}
