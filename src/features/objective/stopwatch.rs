//! The stopwatch of a request's wait: the longest stretch for which the server kept its client
//! waiting.

use crate::{
    request::{Awaited, Signal},
    util::clock::{self, Seconds},
};

/// The part of the response that comes next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Part {
    #[default]
    Head,
    /// A body of known length. All of it is owed, so any silence counts.
    SizedBody,
    /// A 2xx body of unknown length. It may be idle by design, as a stream of events is.
    Stream,
    Nothing,
}

/// Which tokens have been signalled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum TokenMarks {
    #[default]
    NoneYet,
    /// Only the first, so what comes after it cannot be timed.
    First,
    Each,
}

/// What the client is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Expectation {
    Head,
    Bytes,
    Token,
    /// A stream has given no token so far. It is waited for only if its route gives tokens.
    TokenIfRouteGivesThem,
    Nothing,
}

#[derive(Debug, Default)]
pub(super) struct Stopwatch {
    part: Part,
    tokens: TokenMarks,
    /// What the reader of the body, or `mark_complete`, has said that a stream's client waits for.
    announced: Option<Awaited>,
    /// The app waits for more of the request body, so the time is the client's.
    is_upload_pending: bool,
    /// The server has something to send and has not asked for more, so the time is the client's.
    is_frame_unread: bool,
    /// The length of the present stretch, as of `updated`.
    present: Seconds,
    updated: Seconds,
    /// The longest of the stretches that have ended.
    longest: Seconds,
}

impl Stopwatch {
    pub(super) fn started_at(start: Seconds) -> Self {
        Self { updated: start, ..Self::default() }
    }

    pub(super) fn expectation(&self) -> Expectation {
        match (self.part, self.announced, self.tokens) {
            (Part::Head, ..) => Expectation::Head,
            (Part::SizedBody, ..) | (Part::Stream, Some(Awaited::Bytes), _) => Expectation::Bytes,
            (Part::Stream, Some(Awaited::Tokens), _) | (Part::Stream, None, TokenMarks::Each) => {
                Expectation::Token
            }
            (Part::Stream, None, TokenMarks::NoneYet) => Expectation::TokenIfRouteGivesThem,
            (Part::Stream | Part::Nothing, ..) => Expectation::Nothing,
        }
    }

    pub(super) fn has_seen_token(&self) -> bool {
        self.tokens != TokenMarks::NoneYet
    }

    /// When the present stretch would have begun without its pauses. `None` during a pause.
    pub(super) fn running_since(&self) -> Option<Seconds> {
        let is_paused = self.is_upload_pending || self.is_frame_unread;
        (!is_paused && self.expectation() != Expectation::Nothing)
            .then_some(self.updated - self.present)
    }

    /// Brings the present stretch up to date. Call it before each of the changes below.
    pub(super) fn advance(&mut self, now: Seconds) {
        if self.running_since().is_some() {
            self.present += clock::between(self.updated, now);
        }
        self.updated = now;
    }

    pub(super) fn set_upload_pending(&mut self, is_pending: bool) {
        self.is_upload_pending = is_pending;
    }

    /// Ends the wait for the head.
    pub(super) fn respond(&mut self, next: Part) {
        self.longest = self.present;
        // The wait for a first token runs on from the request's start.
        if next != Part::Stream || self.has_seen_token() {
            self.present = 0.0;
        }
        self.part = next;
        self.is_frame_unread = true;
    }

    pub(super) fn want_frame(&mut self) {
        self.is_frame_unread = false;
    }

    pub(super) fn give_frame(&mut self, bytes: usize) {
        self.is_frame_unread = true;
        if bytes > 0 && self.expectation() == Expectation::Bytes {
            self.end_stretch();
        }
    }

    pub(super) fn signal(&mut self, signal: Signal) {
        let is_token = matches!(signal, Signal::Token | Signal::FirstToken);
        // A token that is marked before the head does not reach the client yet.
        let ends_stretch = match self.expectation() {
            Expectation::Token => {
                signal != Signal::Awaits(Awaited::Tokens)
                    && signal != Signal::Awaits(Awaited::Nothing)
            }
            Expectation::TokenIfRouteGivesThem => is_token,
            Expectation::Head | Expectation::Bytes | Expectation::Nothing => false,
        };
        if ends_stretch {
            self.end_stretch();
        }
        match signal {
            Signal::Token => self.tokens = TokenMarks::Each,
            Signal::FirstToken => self.tokens = self.tokens.max(TokenMarks::First),
            Signal::Progress => {}
            // The tokens that have been seen show that more are due.
            Signal::Awaits(Awaited::Nothing) if self.has_seen_token() => {}
            Signal::Awaits(awaited) => self.announced = Some(awaited),
            Signal::Complete => self.announced = Some(Awaited::Nothing),
        }
    }

    fn end_stretch(&mut self) {
        self.longest = self.longest.max(self.present);
        self.present = 0.0;
    }

    /// The longest stretch, with the present one if that `counts`.
    pub(super) fn longest(&self, counts: bool) -> Seconds {
        if counts { self.longest.max(self.present) } else { self.longest }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays steps such as `2:head`, each at its second, on a route that gives no tokens. Returns
    /// the present wait at second 100, and the longest wait if the request ends then.
    fn play(steps: &str) -> (Seconds, Seconds) {
        let mut watch = Stopwatch::started_at(0.0);
        for (time, step) in steps.split_whitespace().map(|step| step.split_once(':').unwrap()) {
            watch.advance(time.parse().unwrap());
            match step {
                "head" => watch.respond(Part::Nothing),
                "sized" => watch.respond(Part::SizedBody),
                "stream" => watch.respond(Part::Stream),
                "upload" | "uploaded" => watch.set_upload_pending(step == "upload"),
                "poll" => watch.want_frame(),
                "frame" => watch.give_frame(1),
                "empty" => watch.give_frame(0),
                "first" => watch.signal(Signal::FirstToken),
                "token" => watch.signal(Signal::Token),
                "read" => watch.signal(Signal::Awaits(Awaited::Tokens)),
                "whole" => watch.signal(Signal::Awaits(Awaited::Bytes)),
                "opaque" => watch.signal(Signal::Awaits(Awaited::Nothing)),
                "done" => watch.signal(Signal::Complete),
                _ => unreachable!("{step}"),
            }
        }
        watch.advance(100.0);
        let counts = !matches!(
            watch.expectation(),
            Expectation::TokenIfRouteGivesThem | Expectation::Nothing
        );
        let present = watch.running_since().filter(|_| counts).map_or(0.0, |since| 100.0 - since);
        (present, watch.longest(counts))
    }

    #[test]
    fn only_the_servers_time_counts() {
        for (steps, waits) in [
            ("", (100.0, 100.0)),
            ("2:head", (0.0, 2.0)),
            ("1:upload 50:uploaded 53:head", (0.0, 4.0)),
            ("1:upload", (0.0, 1.0)),
            // A stream that gives no tokens.
            ("2:stream 2:poll", (0.0, 2.0)),
            ("2:stream 2:poll 50:done", (0.0, 2.0)),
            // Tokens before the head do not reach the client.
            ("1:token 2:token 9:head", (0.0, 9.0)),
            // Pings do not reset the wait for the first token.
            ("1:stream 1:poll 4:frame 4:poll 8:token 9:token 9:done", (0.0, 8.0)),
            ("1:stream 1:poll 2:token", (98.0, 98.0)),
            ("1:stream 1:poll 2:token 9:done", (0.0, 7.0)),
            // The client reads nothing for 90 seconds.
            ("1:stream 1:poll 2:token 2:frame 92:poll 95:token", (5.0, 5.0)),
            ("1:stream 1:poll 3:first", (0.0, 3.0)),
        ] {
            assert_eq!(play(steps), waits, "{steps}");
        }
    }

    #[test]
    fn a_body_that_is_owed_is_waited_for_byte_by_byte() {
        for (steps, waits) in [
            ("1:sized 1:poll", (99.0, 99.0)),
            ("1:sized 1:poll 50:empty 50:poll", (99.0, 99.0)),
            ("1:sized 1:poll 4:frame 90:poll 92:frame", (0.0, 3.0)),
            // A model's answer in one piece, after blank keep-alives.
            ("1:stream 1:read 1:poll 3:frame 3:poll 6:whole 6:frame 6:poll", (94.0, 94.0)),
            ("1:stream 1:read 1:poll 3:frame 3:poll 6:whole 6:frame", (0.0, 6.0)),
            // An answer in which no token can be seen.
            ("1:stream 1:read 1:poll 6:opaque", (0.0, 1.0)),
        ] {
            assert_eq!(play(steps), waits, "{steps}");
        }
    }
}
