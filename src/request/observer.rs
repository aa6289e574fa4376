//! A feature's side of one request, and the list of those that a request has.

use std::any::Any;

use http::{HeaderMap, Response, StatusCode};

use super::{
    BodyLength, Ending, Facts, Upload, decide,
    record::Record,
    state::{FirstToken, Phase, Signal},
};
use crate::{
    schema::MethodLabel,
    util::clock::{self, Seconds},
    wire::Piece,
};

/// A feature's state for one request, which hears of each step in the order below. Implement the
/// steps that matter.
///
/// An observer runs under the request's lock, so it must call none of the app's code.
#[expect(unused_variables)]
pub(crate) trait Observer: Any + Send + Sync {
    /// The handler has yielded without a response. This may happen any number of times.
    fn on_handler_pending(&mut self, record: &mut Record<'_>) {}

    /// The app has begun or ceased to wait for the request body, which it may do during the
    /// response too.
    fn on_upload(&mut self, record: &mut Record<'_>, wait: UploadWait) {}

    /// The response's head is there. A request that ends without one skips to `on_stop`.
    fn on_head(&mut self, record: &mut Record<'_>, head: &Head<'_>) -> Interest {
        Interest::Nothing
    }

    /// The client is ready for the next frame of the body.
    fn on_frame_wanted(&mut self, record: &mut Record<'_>) {}

    /// The body was pending, and has asked to be polled again.
    fn on_frame_ready(&mut self, record: &mut Record<'_>) {}

    /// The body has given a frame with this data. Trailers have none.
    fn on_frame(&mut self, record: &mut Record<'_>, data: &Piece<'_>) {}

    /// An observer or the handler has sent a signal, which may happen at any time.
    fn on_signal(&mut self, record: &mut Record<'_>, signal: Signal) {}

    /// Nothing more will come. The observer may add to the facts that decide how the request went.
    fn on_stop(&mut self, record: &mut Record<'_>, facts: &mut Facts, now: Seconds) {}

    /// It has been decided how the request went, and the request is about to be counted. Every
    /// measured request gets here exactly once.
    fn on_end(&mut self, record: &mut Record<'_>, end: &End) {}

    /// Whether a later request may take the observer over, which saves an allocation. Its feature
    /// gets it from [`take_spare`](super::Observers::take_spare). Only one is kept.
    fn is_reusable(&self) -> bool {
        false
    }
}

/// The app's wait for more of the request body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UploadWait {
    Begins,
    /// More has come, or the app has dropped the body.
    Ends,
}

/// A response's head.
#[derive(Debug)]
pub(crate) struct Head<'a> {
    pub(crate) status: StatusCode,
    #[cfg(feature = "opentelemetry")]
    pub(crate) version: http::Version,
    #[cfg_attr(not(feature = "llm"), expect(dead_code))]
    pub(crate) headers: &'a HeaderMap,
    pub(crate) length: BodyLength,
}

impl<'a> Head<'a> {
    #[inline]
    pub(crate) fn new<B>(response: &'a Response<B>, length: BodyLength) -> Self {
        Self {
            status: response.status(),
            #[cfg(feature = "opentelemetry")]
            version: response.version(),
            headers: response.headers(),
            length,
        }
    }
}

/// What an observer has to hear of the body. Telling it of frames takes the request's lock, so
/// nobody is told unless one observer asks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Interest {
    #[default]
    Nothing,
    /// Nothing while the body has each frame ready, as one in memory does. Once a poll of it has
    /// been pending, this is `Frames`.
    FramesOnceLate,
    /// Every frame, to the body's end.
    Frames,
}

/// A request that has ended.
#[derive(Debug)]
pub(crate) struct End {
    pub(crate) ending: Ending,
    /// The clock's reading when it ended.
    pub(crate) at: Seconds,
    /// The bytes of the request body that the app has read. `None` if the layer cannot see it.
    pub(crate) request_bytes: Option<u64>,
    /// The bytes of the response body that have passed.
    pub(crate) response_bytes: u64,
}

impl End {
    /// Whether the request may have had a body that the layer could not see.
    pub(crate) fn may_have_unseen_upload(&self) -> bool {
        self.request_bytes.is_none() && self.ending.labels.method != MethodLabel::GET
    }
}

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
        mut facts: Facts,
        (request_bytes, response_bytes): (Option<u64>, u64),
    ) -> End {
        let now = clock::now();
        if facts.status.is_none() && facts.upload == Upload::Settled {
            facts.waited.longest = now - record.started();
        }
        self.tell(record, |observer, record| observer.on_stop(record, &mut facts, now));
        facts.report = record.reported();
        facts.is_first_token_due = record.state.first_token == FirstToken::Due;
        let end = End { ending: decide(&facts), at: now, request_bytes, response_bytes };
        self.tell(record, |observer, record| observer.on_end(record, &end));
        record.state.phase = Phase::Concluded;
        end
    }
}
