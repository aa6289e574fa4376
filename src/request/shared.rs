//! A request's record behind a lock, as the guard and the handles share it. Records are recycled
//! on each thread, so that a request allocates neither one nor its buffers.

use std::{
    cell::RefCell,
    sync::{Arc, Mutex, PoisonError},
};

use http::{request, response};

use super::{Ending, Marks, Record};
use crate::{lock::lock, meter_ref::MeterRef};

const MAX_SPARE: usize = 64;

thread_local! {
    /// Records that nothing else refers to.
    static SPARE: RefCell<Vec<Arc<SharedRecord>>> = const { RefCell::new(Vec::new()) };
}

#[derive(Default)]
pub(crate) struct SharedRecord {
    /// `None` while the record is spare, so that it keeps no meter alive.
    meter: Option<MeterRef>,
    record: Mutex<Record>,
}

impl SharedRecord {
    /// Puts a spare record for `meter` in `place`, and lets `start` fill it in before it is shared.
    /// If `start` panics, the owner of `place` can still finish the request.
    #[inline]
    pub(crate) fn start<T>(
        place: &mut Option<Arc<Self>>,
        meter: &MeterRef,
        start: impl FnOnce(&mut Record, &MeterRef) -> T,
    ) -> T {
        let spare = SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten();
        let shared = place.insert(spare.unwrap_or_default());
        let shared = Arc::get_mut(shared).expect("a spare record has one owner");
        let meter = shared.meter.insert(meter.clone());
        let result = start(shared.record.get_mut().unwrap_or_else(PoisonError::into_inner), meter);
        meter.store.flush();
        result
    }

    /// Records the request's end, and keeps the record for another unless a handle is still out.
    #[inline]
    pub(crate) fn finish(mut self: Arc<Self>, ending: impl FnOnce(Marks) -> Ending) {
        let Some(Self { meter, record }) = Arc::get_mut(&mut self) else {
            return self.finish_with_handles(ending);
        };
        let record = record.get_mut().unwrap_or_else(PoisonError::into_inner);
        if let Some(meter) = meter.take() {
            let mistakes = record.finish(&meter, &ending(record.marks), false);
            meter.store.flush();
            meter.schema.warnings.each_once(mistakes);
        }
        record.clear();
        // While the thread exits there are no spares, and the record is just dropped.
        let _ = SPARE.try_with(|spare| {
            let spare = &mut *spare.borrow_mut();
            if spare.len() < MAX_SPARE {
                spare.push(self);
            }
        });
    }

    #[inline(never)]
    fn finish_with_handles(&self, ending: impl FnOnce(Marks) -> Ending) {
        let mistakes =
            self.update(|record, meter| record.finish(meter, &ending(record.marks), true));
        self.meter().schema.warnings.each_once(mistakes);
    }

    #[inline]
    pub(crate) fn meter(&self) -> &MeterRef {
        self.meter.as_ref().expect("only a spare record has no meter")
    }

    /// Runs `update` under the record's lock, so it must call none of the app's code.
    #[inline]
    pub(crate) fn update<T>(&self, update: impl FnOnce(&mut Record, &MeterRef) -> T) -> T {
        let meter = self.meter();
        let result = update(&mut lock(&self.record), meter);
        meter.store.flush();
        result
    }

    /// Reads the labels whose sources are in the response's head.
    pub(crate) fn read_response(&self, parts: &response::Parts) {
        for rule in &self.meter().reader.response_rules {
            let applies = rule.source.applies_to(&lock(&self.record).raw);
            if let Some(value) = applies.then(|| rule.source.read_response(parts)).flatten() {
                self.update(|record, meter| record.offer_label(meter, rule, &value));
            }
        }
    }

    /// Gives a request that had no route the one that a mounted router has now `matched`.
    pub(crate) fn mount(&self, parts: &mut request::Parts, matched: &str) {
        let (reader, outer) = (&self.meter().reader, lock(&self.record).routing);
        let (raw, routing) = reader.read_mounted(parts, matched, outer);
        let is_excluded = reader.is_route_excluded(parts, routing, &raw);
        self.update(|record, meter| record.mount(meter, raw, routing, is_excluded));
    }
}
