//! A served request, as its guard, its body and its handles share it.

use std::{
    sync::{
        Arc, Mutex, PoisonError, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Wake, Waker},
};

use http::{request, response};

use super::{
    Progress,
    meter_ref::MeterRef,
    record::Deferred,
    served::{Served, ServedData},
    short_ending,
    state::Phase,
    upload::UploadReads,
};
use crate::{source::RouteContext, util::lock};

/// Keeps the lock around a served request, and runs the app's code only outside it.
#[derive(Default)]
pub(crate) struct SharedRequest {
    /// `None` while the request is pooled, so that it keeps no meter alive.
    meter: Option<MeterRef>,
    data: Mutex<ServedData>,
    pub(crate) upload_reads: UploadReads,
    /// Whether the request has an observer, for the guard to read without the lock.
    is_observed: AtomicBool,
}

impl SharedRequest {
    /// Gives a pooled request to `meter`, and lets `start` fill it in. It has one owner until then,
    /// so no lock is held and `start` may call the app's code.
    #[inline]
    pub(crate) fn start(
        self: &mut Arc<Self>,
        meter: &MeterRef,
        start: impl FnOnce(&mut Served<'_>),
    ) {
        let shared = Arc::get_mut(self).expect("a pooled request has one owner");
        shared.upload_reads = UploadReads::default();
        let meter = shared.meter.insert(meter.clone());
        let data = shared.data.get_mut().unwrap_or_else(PoisonError::into_inner);
        let mut deferred = Deferred::default();
        start(&mut data.open(meter, &mut deferred));
        *shared.is_observed.get_mut() = !data.observers.is_empty();
        deferred.run(&meter.store);
    }

    /// Whether anything but the guard has a use for the response's head: a handle or an observer.
    #[inline]
    pub(crate) fn is_followed(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) > 1 || self.is_observed.load(Relaxed)
    }

    #[inline]
    pub(crate) fn meter(&self) -> &MeterRef {
        self.meter.as_ref().expect("only a pooled request has no meter")
    }

    /// Runs `update` under the request's lock, so it must call none of the app's code.
    #[inline]
    pub(crate) fn update<T>(&self, update: impl FnOnce(&mut Served<'_>) -> T) -> T {
        let (meter, mut deferred) = (self.meter(), Deferred::default());
        let result = {
            let data = &mut *lock(&self.data);
            let request = &mut data.open(meter, &mut deferred);
            let result = update(request);
            request.observers.deliver_signals(&mut request.record);
            self.is_observed.store(!request.observers.is_empty(), Relaxed);
            result
        };
        deferred.run(&meter.store);
        result
    }

    /// Gives the request the route that it has in a router further in, unless it has a route.
    pub(crate) fn reroute(&self, parts: &mut request::Parts, matched: &str, context: RouteContext) {
        let Some(outer) = self.update(|request| request.provisional_routing()) else { return };
        let reader = &self.meter().reader;
        if let Some((raw, routing)) = reader.read_inner_route(parts, matched, context, outer) {
            let is_excluded = reader.is_route_excluded(parts, routing, &raw);
            self.update(|request| request.mount(raw, routing, is_excluded));
        }
    }

    /// A waker that runs `tell` on the request, and then wakes `task`.
    pub(crate) fn waker(self: &Arc<Self>, task: &Waker, tell: fn(&mut Served<'_>)) -> Waker {
        Arc::new(TellingWaker { request: Arc::downgrade(self), tell, task: task.clone() }).into()
    }

    /// Reads the labels whose sources are in the response's head.
    pub(crate) fn read_response(&self, parts: &response::Parts) {
        for rule in &self.meter().reader.response_rules {
            if self.update(|request| rule.source.applies_to(request.record.labels()))
                && let Some(value) = rule.source.read_response(parts)
            {
                self.update(|request| request.offer_label(rule, &value));
            }
        }
    }

    /// Records the request's end. Returns whether it can be reused, as no handle is still out.
    #[inline(always)]
    pub(crate) fn finish(self: &mut Arc<Self>, progress: &Progress) -> bool {
        !self.is_observed.load(Relaxed) && self.finish_the_short_way(progress)
            || self.finish_the_general_way(progress)
    }

    #[inline(always)]
    fn finish_the_short_way(self: &mut Arc<Self>, progress: &Progress) -> bool {
        let Some(Self { meter, data, .. }) = Arc::get_mut(self) else { return false };
        let data = data.get_mut().unwrap_or_else(PoisonError::into_inner);
        meter.take_if(|meter| short_ending::count(data, progress, meter)).is_some()
    }

    #[inline(never)]
    fn finish_the_general_way(self: &mut Arc<Self>, progress: &Progress) -> bool {
        self.count(progress, Arc::strong_count(self) > 1);
        let Some(Self { meter, data, .. }) = Arc::get_mut(self) else { return false };
        data.get_mut().unwrap_or_else(PoisonError::into_inner).clear();
        *meter = None;
        true
    }

    /// Concludes the request, runs what the features have to do under no lock, and counts it.
    #[inline]
    fn count(&self, progress: &Progress, has_handles: bool) {
        let (meter, mut deferred) = (self.meter(), Deferred::default());
        let mut data = lock(&self.data);
        let mut request = data.open(meter, &mut deferred);
        if !request.record.is_open() {
            // A handler may yet pass the request to a mounted router, which must not reopen it.
            request.record.state.phase = Phase::RequestExcluded;
            return;
        }
        let end = request.conclude(progress, &self.upload_reads);
        for feature in &meter.features {
            if let Some(work) = feature.before_count(&request.record, request.observers, &end) {
                drop(data);
                let mut samples = work(&meter.store);
                data = lock(&self.data);
                request = data.open(meter, &mut deferred);
                request.record.add_samples(&mut samples);
            }
        }
        request.count_end(&end, has_handles);
        drop(data);
        deferred.run(&meter.store);
    }
}

/// A waker for one of the request's bodies, which tells the request that the body may have more
/// before it wakes the task.
///
/// The next poll cannot tell when that was, since the task may then be busy with something else.
struct TellingWaker {
    /// A connection may keep its waker long after the request.
    request: Weak<SharedRequest>,
    tell: fn(&mut Served<'_>),
    task: Waker,
}

impl Wake for TellingWaker {
    fn wake(self: Arc<Self>) {
        if let Some(request) = self.request.upgrade() {
            request.update(self.tell);
        }
        self.task.wake_by_ref();
    }
}
