//! A request's record behind a lock, as the guard and the handles share it.

use std::sync::{Arc, Mutex, PoisonError};

use http::{request, response};

use super::{Ending, Marks, Record};
use crate::{lock::lock, meter_ref::MeterRef};

const HAS_METER: &str = "only a pooled record has no meter";

#[derive(Default)]
pub(crate) struct SharedRecord {
    /// `None` while the record is pooled, so that it keeps no meter alive.
    meter: Option<MeterRef>,
    record: Mutex<Record>,
}

impl SharedRecord {
    /// Gives a pooled record to `meter`, and lets `start` fill it in. It has one owner until then, so
    /// no lock is held and `start` may call the app's code.
    #[inline]
    pub(crate) fn start(
        self: &mut Arc<Self>,
        meter: &MeterRef,
        start: impl FnOnce(&mut Record, &MeterRef),
    ) {
        let shared = Arc::get_mut(self).expect("a pooled record has one owner");
        let meter = shared.meter.insert(meter.clone());
        start(shared.record.get_mut().unwrap_or_else(PoisonError::into_inner), meter);
        meter.store.flush();
    }

    /// Records the request's end. If no handle is still out, clears the record and returns true.
    #[inline]
    pub(crate) fn finish(self: &mut Arc<Self>, ending: impl FnOnce(Marks) -> Ending) -> bool {
        let (mut taken, mut locked) = (None, None);
        // Only a record that has other owners needs its lock.
        let (record, meter, has_handles) = match Arc::get_mut(self) {
            Some(Self { meter, record }) => {
                let record = record.get_mut().unwrap_or_else(PoisonError::into_inner);
                (record, &*taken.insert(meter.take().expect(HAS_METER)), false)
            }
            None => (&mut **locked.insert(lock(&self.record)), self.meter(), true),
        };
        let mut ending = ending(record.marks);
        let is_new = record.finish(meter, &mut ending, has_handles);
        let mistakes = if is_new { record.mistakes(meter, &ending) } else { Vec::new() };
        if !has_handles {
            record.clear();
        }
        drop(locked);
        meter.store.flush();
        if is_new {
            meter.schema.warnings.each_once(mistakes);
        }
        !has_handles
    }

    #[inline]
    pub(crate) fn meter(&self) -> &MeterRef {
        self.meter.as_ref().expect(HAS_METER)
    }

    /// Runs `update` under the record's lock, so it must call none of the app's code.
    #[inline(never)]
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
