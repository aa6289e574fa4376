//! The app's own observer: hooks that hear of the end of each served request.

mod ended;

use std::{
    panic::{AssertUnwindSafe, Location, catch_unwind},
    sync::Arc,
};

use http::{Method, Uri, request::Parts};

pub use self::ended::Ended;
use self::ended::EndedFacts;
use super::tokens::Tokens;
use crate::{
    request::{End, Feature, Head, Interest, Observer, Observers, Record, Setup, UnlockedWork},
    source::route::original_uri,
    store::{Samples, Store},
    util::clock::{self, Seconds},
};

/// One hook of [`on_end`](crate::MetricsBuilder::on_end).
#[derive(Clone)]
pub(crate) struct EndHook {
    pub(crate) run: Arc<dyn Fn(&Ended<'_>) + Send + Sync>,
    /// Where the app added it, for the warning if it panics.
    pub(crate) location: &'static Location<'static>,
}

pub(super) fn set_up(setup: &mut Setup, hooks: &[EndHook]) {
    if !hooks.is_empty() {
        setup.turn_on(OnEnd { hooks: hooks.to_vec() });
    }
}

struct OnEnd {
    hooks: Vec<EndHook>,
}

impl OnEnd {
    /// Runs each hook, and returns what they have observed.
    fn run(&self, facts: EndedFacts, store: &Store) -> Samples {
        let ended = Ended::new(facts, &store.schema);
        for EndHook { run, location } in &self.hooks {
            // If the handler is unwinding, a panic that got past this would abort the process.
            if catch_unwind(AssertUnwindSafe(|| run(&ended))).is_err() {
                store.count_hook_failure("panic");
                let warning = format!(
                    "the `on_end` hook at {location} panicked. Its request is counted, and the \
                     panic's own message says why"
                );
                store.schema.warnings.once(location, warning);
            }
        }
        ended.into_samples()
    }
}

impl Feature for OnEnd {
    fn on_start(&self, _: &mut Record<'_>, parts: &Parts, observers: &mut Observers) {
        let uri = original_uri(parts).unwrap_or(&parts.uri).clone();
        observers.add(Notes { method: parts.method.clone(), uri, time_to_head: None });
    }

    fn before_count(
        &self,
        record: &Record<'_>,
        observers: &mut Observers,
        end: &End,
    ) -> Option<UnlockedWork<'_>> {
        let totals = observers.find::<Tokens>().map(Tokens::take_totals).unwrap_or_default();
        let Notes { method, uri, time_to_head } = observers.find()?;
        let facts = EndedFacts {
            method: method.clone(),
            uri: std::mem::take(uri),
            labels: record.labels().frozen(Default::default()),
            status: end.ending.status,
            outcome: end.ending.outcome,
            duration: clock::between(record.started(), end.at),
            time_to_head: time_to_head.filter(|_| end.ending.has_response),
            request_bytes: end.request_bytes,
            response_bytes: end.response_bytes,
            totals,
        };
        Some(Box::new(move |store| self.run(facts, store)))
    }
}

/// What the hooks are told, and the request does not keep otherwise.
struct Notes {
    method: Method,
    uri: Uri,
    time_to_head: Option<Seconds>,
}

impl Observer for Notes {
    fn on_head(&mut self, record: &mut Record<'_>, _: &Head<'_>) -> Interest {
        self.time_to_head = Some(clock::between(record.started(), clock::now()));
        Interest::Nothing
    }
}
