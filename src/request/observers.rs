//! The observers of one request.

use std::any::Any;

use super::{
    Progress, Upload, decide,
    observer::{End, Head, Interest, Observer},
    record::Record,
    state::{FirstToken, Phase},
};
use crate::util::clock;

/// The observers that features have added to a request. A plain request has none.
#[derive(Default)]
pub(crate) struct Observers {
    active: Vec<Box<dyn Observer>>,
    /// A reusable observer of an earlier request.
    spare: Option<Box<dyn Observer>>,
}

impl Observers {
    #[inline]
    pub(crate) fn add(&mut self, observer: impl Observer) {
        self.add_boxed(Box::new(observer));
    }

    /// Takes over an earlier request's observer of this type, if there is one. See
    /// [`Observer::is_reusable`].
    #[inline]
    pub(crate) fn take_spare<T: Observer>(&mut self) -> Option<Box<T>> {
        let spare: Box<dyn Any> = self.spare.take()?;
        spare.downcast().ok()
    }

    #[inline]
    pub(crate) fn add_boxed(&mut self, observer: Box<dyn Observer>) {
        self.active.push(observer);
    }

    /// The observer of this type, if the request has one.
    #[inline]
    pub(crate) fn find<T: Observer>(&mut self) -> Option<&mut T> {
        self.active.iter_mut().find_map(|observer| (&mut **observer as &mut dyn Any).downcast_mut())
    }

    /// The observer of this type, which is added now if the request has none.
    pub(crate) fn find_or_add<T: Observer>(&mut self, new: impl FnOnce() -> T) -> &mut T {
        if self.find::<T>().is_none() {
            self.add(new());
        }
        self.find().expect("it is there, or was just added")
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.active.is_empty()
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        while let Some(observer) = self.active.pop() {
            if observer.is_reusable() {
                self.spare = Some(observer);
            }
        }
    }

    /// Tells each observer of a step, unless the request is excluded or has ended.
    #[inline]
    pub(crate) fn tell(
        &mut self,
        record: &mut Record<'_>,
        mut step: impl FnMut(&mut dyn Observer, &mut Record<'_>),
    ) {
        if !self.active.is_empty() && record.is_open() {
            for observer in &mut self.active {
                step(&mut **observer, record);
            }
            self.deliver_signals(record);
        }
    }

    /// Tells every observer of the signals that have been sent, in their order.
    #[inline]
    pub(crate) fn deliver_signals(&mut self, record: &mut Record<'_>) {
        if !record.state.signals.is_empty() {
            self.deliver_each_signal(record);
        }
    }

    #[inline(never)]
    fn deliver_each_signal(&mut self, record: &mut Record<'_>) {
        while !record.state.signals.is_empty() {
            let signal = record.state.signals.remove(0);
            for observer in &mut self.active {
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
    #[inline(always)]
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
        facts.is_first_token_due = record.state.first_token == FirstToken::Due;
        let end = End {
            ending: decide(&facts),
            at: now,
            request_bytes,
            response_bytes: progress.bytes(),
        };
        self.tell(record, |observer, record| observer.on_end(record, &end));
        record.state.phase = Phase::Concluded;
        end
    }
}
