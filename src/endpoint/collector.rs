//! Gathers all that one scrape shows.

use std::{sync::Arc, time::Duration};

use super::{
    assembly::{Assembly, Clash},
    hooks::{HookList, Hooks, RunOn},
};
use crate::{
    encode::{MetricFamily, Snapshot},
    merged,
    meter::Meter,
    recorder::AppRecorder,
    refusals::Refusal,
    schema::{FamilyId, Schema},
};

pub(super) struct Collector {
    pub(super) meter: Meter,
    pub(super) recorder: Arc<AppRecorder>,
    pub(super) hooks: Hooks,
}

impl Collector {
    pub(super) fn new(meter: Meter, recorder: Arc<AppRecorder>, hooks: HookList) -> Self {
        let hooks = Hooks::new(hooks, Arc::clone(&recorder), Arc::clone(&meter.shared().schema));
        Self { meter, recorder, hooks }
    }

    pub(super) fn schema(&self) -> &Arc<Schema> {
        &self.meter.shared().schema
    }

    /// Every family that the meter records. They may differ from one scrape to the next.
    fn meter_families(&self) -> Vec<MetricFamily> {
        self.meter.shared().store.snapshot()
    }

    /// Runs the hooks that block, and reads every family. Where names clash, the order of
    /// precedence is: the meter's, the app's, merged text, and the meter's that give way.
    pub(super) fn snapshot(&self, run_hooks_on: RunOn, time_left: Duration) -> Snapshot {
        let texts = self.hooks.run_blocking(run_hooks_on, time_left);
        let (schema, mut assembly) = (&**self.schema(), Assembly::default());

        let mut of_meter = self.meter_families();
        of_meter.extend(MetricFamily::by_reason(
            schema,
            FamilyId::HOOK_FAILURES,
            &self.hooks.failures,
        ));
        let (giving_way, reserved): (Vec<_>, Vec<_>) = of_meter
            .into_iter()
            .filter(|family| !family.series.is_empty())
            .partition(|family| schema.gives_way(&family.name));
        for family in reserved {
            self.warn_of_hidden(assembly.add(family));
        }
        // The layer's families hold their names before they have a series.
        for family in schema.reserved() {
            self.warn_of_hidden(assembly.add_vetted(MetricFamily::of(family)));
        }

        for family in self.recorder.snapshot() {
            self.refuse(match schema.reserved_as(&family.name) {
                Some(_) => assembly.add_vetted(family),
                None => assembly.add(family),
            });
        }
        for (site, text) in texts {
            for family in merged::read(&text, &site, schema, self.recorder.max_series()) {
                self.refuse(match schema.reserved_as(&family.name) {
                    Some(_) => Err(Clash(family.name)),
                    None => assembly.add(family),
                });
            }
        }

        let refused =
            MetricFamily::by_reason(schema, FamilyId::APP_REFUSED, &schema.refusals.counts);
        for family in giving_way.into_iter().chain(refused) {
            self.warn_of_hidden(assembly.add(family));
        }
        assembly.finish()
    }

    /// Reports a family of the app's or of merged text that was left out.
    fn refuse(&self, added: Result<(), Clash>) {
        let Err(Clash(name)) = added else { return };
        let message = format!(
            "the metric {name:.200} is left out of the scrape, because the layer, the app or a text \
             of `merge_text` already has a metric or sample of that name; rename one of them"
        );
        self.schema().refuse(Refusal::Name, &name, message);
    }

    /// Reports a family of the meter's that was left out.
    fn warn_of_hidden(&self, added: Result<(), Clash>) {
        let Err(Clash(name)) = added else { return };
        let message = format!(
            "the layer's metric {name} is left out of the scrape, because another metric has that \
             name; give it a new one with `rename_metric`"
        );
        self.schema().warnings.once(("hidden family", &name), message);
    }
}
