//! Holds a request to its route's objective.

use std::sync::Arc;

use http::request::Parts;

use super::{
    open::{Listing, ObjectiveGauges},
    stopwatch::{Expectation, Part, Stopwatch},
};
use crate::{
    admission::SeriesId,
    request::{
        Awaited, BodyLength, End, Facts, Feature, Head, Interest, Observer, Observers, Record,
        Signal, UploadWait, Waited,
    },
    schema::{FamilyId, Outcome},
    util::clock::{self, Seconds},
    wire::Piece,
};

pub(super) struct Objectives {
    pub(super) outcomes: FamilyId,
    pub(super) gauges: Arc<ObjectiveGauges>,
}

impl Objectives {
    #[cold]
    fn new_wait(&self, shard: usize) -> Box<Wait> {
        Box::new(Wait {
            outcomes: self.outcomes,
            gauges: Arc::clone(&self.gauges),
            listing: self.gauges.open.add_listing(shard),
            watch: Stopwatch::default(),
            held: None,
        })
    }
}

impl Feature for Objectives {
    /// The stopwatch runs for every request, since a later route may have an objective.
    fn on_start(&self, record: &mut Record<'_>, _: &Parts, observers: &mut Observers) {
        // A thread's requests may be those of several meters.
        let spare =
            observers.take_spare::<Wait>().filter(|wait| Arc::ptr_eq(&wait.gauges, &self.gauges));
        let mut wait = spare.unwrap_or_else(|| self.new_wait(record.shard()));
        wait.watch = Stopwatch::started_at(record.started());
        observers.add_boxed(wait);
    }

    fn on_route(&self, record: &mut Record<'_>, observers: &mut Observers) {
        let Some(wait) = observers.find::<Wait>() else { return };
        if record.is_open()
            && let Some(targets) = self.gauges.targets.of(record.labels())
            && let Some(route) = record.series_in(self.gauges.stalled)
        {
            wait.held =
                Some(Held { route, within: targets.within, awaits_tokens: targets.awaits_tokens });
            wait.listing.open(route, targets.stalled_after);
            wait.show();
        } else {
            wait.held = None;
            wait.listing.close();
        }
    }
}

/// The objective that a request is held to.
#[derive(Clone, Copy)]
struct Held {
    /// The route, as its series in the gauge of stalled requests.
    route: SeriesId,
    within: Seconds,
    /// The route is one of `token_routes`.
    awaits_tokens: bool,
}

/// Times a request's wait.
struct Wait {
    outcomes: FamilyId,
    gauges: Arc<ObjectiveGauges>,
    listing: Arc<Listing>,
    watch: Stopwatch,
    /// `None` while the request's route has no objective.
    held: Option<Held>,
}

impl Wait {
    /// Makes a change to the stopwatch, at this moment.
    #[inline]
    fn change(&mut self, change: impl FnOnce(&mut Stopwatch)) {
        self.watch.advance(clock::now());
        change(&mut self.watch);
        self.show();
    }

    /// What the client is waiting for, given what is known of the route by now.
    fn expectation(&self) -> Expectation {
        let gives_tokens =
            |held: Held| held.awaits_tokens || self.gauges.open.token_routes.has(held.route);
        match self.watch.expectation() {
            Expectation::TokenIfRouteGivesThem if self.held.is_some_and(gives_tokens) => {
                Expectation::Token
            }
            Expectation::TokenIfRouteGivesThem => Expectation::Nothing,
            certain => certain,
        }
    }

    /// Lets scrapes see the present wait.
    fn show(&self) {
        if let Some(held) = self.held {
            let is_unsure = self.watch.expectation() == Expectation::TokenIfRouteGivesThem;
            self.listing.show(self.watch.running_since(), is_unsure && !held.awaits_tokens);
        }
    }
}

impl Observer for Wait {
    fn on_upload(&mut self, _: &mut Record<'_>, wait: UploadWait) {
        self.change(|watch| watch.set_upload_pending(wait == UploadWait::Begins));
    }

    fn on_head(&mut self, _: &mut Record<'_>, head: &Head<'_>) -> Interest {
        let next = match head.length {
            BodyLength::Known(1..) => Part::SizedBody,
            BodyLength::Unknown if head.status.is_success() => Part::Stream,
            _ => Part::Nothing,
        };
        self.change(|watch| watch.respond(next));
        match next {
            Part::SizedBody => Interest::FramesOnceLate,
            Part::Stream => Interest::Frames,
            Part::Head | Part::Nothing => Interest::Nothing,
        }
    }

    fn on_frame_wanted(&mut self, _: &mut Record<'_>) {
        self.change(Stopwatch::want_frame);
    }

    fn on_frame_ready(&mut self, _: &mut Record<'_>) {
        self.change(|watch| watch.give_frame(0));
    }

    fn on_frame(&mut self, _: &mut Record<'_>, data: &Piece<'_>) {
        self.change(|watch| watch.give_frame(data.len()));
    }

    fn on_signal(&mut self, _: &mut Record<'_>, signal: Signal) {
        let is_token = matches!(signal, Signal::Token | Signal::FirstToken);
        if let Some(held) = self.held.as_ref().filter(|_| is_token && !self.watch.has_seen_token())
        {
            self.gauges.open.token_routes.add(held.route);
        }
        // A stream that is complete without a token has kept its client waiting for one until now.
        if signal == Signal::Complete && self.expectation() == Expectation::Token {
            self.watch.signal(Signal::Awaits(Awaited::Tokens));
        }
        self.change(|watch| watch.signal(signal));
    }

    fn on_stop(&mut self, _: &mut Record<'_>, facts: &mut Facts, now: Seconds) {
        let Some(held) = &self.held else { return };
        self.watch.advance(now);
        let expectation = self.expectation();
        facts.waited = Waited {
            longest: self.watch.longest(expectation != Expectation::Nothing),
            within: Some(held.within),
            lacks_first_token: expectation == Expectation::Token && !self.watch.has_seen_token(),
        };
    }

    fn on_end(&mut self, record: &mut Record<'_>, end: &End) {
        if self.held.take().is_none() {
            return;
        }
        self.listing.close();
        record.count_at_end(self.outcomes);
        if end.ending.outcome == Outcome::Slow && end.may_have_unseen_upload() {
            record.warn(
                "a request was `slow`, but its body is not axum's, so the time of its upload \
                 counted against the server. Add `RequestBodyLayer` inside the metrics layer",
            );
        }
    }

    fn is_reusable(&self) -> bool {
        true
    }
}
