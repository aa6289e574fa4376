//! The observers of one request.

use std::any::Any;

use super::{
    observer::{End, Head, Interest, Observer},
    record::Record,
    state::Phase,
};
use crate::{
    clock,
    response::{Progress, Upload, decide},
};

/// The observers that features have added to a request. A plain request has none.
#[derive(Default)]
pub(crate) struct Observers(Vec<Box<dyn Observer>>);

impl Observers {
    #[inline]
    pub(crate) fn add(&mut self, observer: impl Observer) {
        self.0.push(Box::new(observer));
    }

    /// The observer of this type, if the request has one.
    pub(crate) fn find<T: Observer>(&mut self) -> Option<&mut T> {
        self.0.iter_mut().find_map(|observer| (&mut **observer as &mut dyn Any).downcast_mut())
    }

    /// The observer of this type, which is added now if the request has none.
    pub(crate) fn find_or_add<T: Observer>(&mut self, new: impl FnOnce() -> T) -> &mut T {
        if self.find::<T>().is_none() {
            self.add(new());
        }
        self.find().expect("it is there, or was just added")
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.0.clear();
    }

    /// Tells each observer of a step, unless the request is excluded or has ended.
    #[inline]
    pub(crate) fn tell(
        &mut self,
        record: &mut Record<'_>,
        mut step: impl FnMut(&mut dyn Observer, &mut Record<'_>),
    ) {
        for index in 0..self.0.len() {
            if record.is_open() {
                step(&mut *self.0[index], record);
                self.deliver_signals(record);
            }
        }
    }

    /// Tells every observer of the signals that have been sent, in their order.
    #[inline]
    pub(crate) fn deliver_signals(&mut self, record: &mut Record<'_>) {
        while !record.state.signals.is_empty() {
            let signal = record.state.signals.remove(0);
            for observer in &mut self.0 {
                observer.on_signal(record, signal);
            }
        }
    }

    /// Notes the response's head, and returns what the observers have to hear of the body.
    #[inline]
    pub(crate) fn tell_head(&mut self, record: &mut Record<'_>, head: &Head<'_>) -> Interest {
        let mut interest = Interest::Nothing;
        if record.is_open() {
            record.respond(head.status);
            self.tell(record, |observer, record| {
                interest = interest.max(observer.on_head(record, head));
            });
        }
        interest
    }

    /// Stops the clock, has the observers add to the facts, decides how the request went, and tells
    /// them. The caller counts it.
    #[inline]
    pub(crate) fn conclude(
        &mut self,
        record: &mut Record<'_>,
        progress: &Progress,
        upload: Upload,
        request_bytes: Option<u64>,
    ) -> End {
        let now = clock::now();
        let mut facts = progress.facts();
        facts.upload = upload;
        if facts.status.is_none() && upload == Upload::Settled {
            facts.waited.longest = now - record.started();
        }
        self.tell(record, |observer, record| observer.on_stop(record, &mut facts, now));
        facts.report = record.reported();
        let end =
            End { ending: decide(facts), at: now, request_bytes, response_bytes: progress.bytes() };
        self.tell(record, |observer, record| observer.on_end(record, &end));
        record.state.phase = Phase::Concluded;
        end
    }
}
