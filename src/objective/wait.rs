//! The stopwatch of a request's wait: the longest stretch for which the server kept its client
//! waiting.

use std::sync::Arc;

use super::open::{Listing, OpenRequests};
use crate::{
    admission::SeriesId,
    clock::{self, Seconds},
    schema::Targets,
};

/// Which tokens a request marks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TokenMarks {
    #[default]
    NoneYet,
    /// The handler has marked only the first, so what comes after it cannot be timed.
    First,
    Each,
}

/// What the client is waiting for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Awaited {
    #[default]
    Head,
    /// The response is a stream. The wait counts only if the route gives tokens.
    Token,
    Nothing,
}

/// What decides whether the stopwatch runs.
#[derive(Clone, Copy, Debug, Default)]
struct Conditions {
    awaited: Awaited,
    tokens: TokenMarks,
    /// The layer reads the response for tokens, so it sees each whatever the handler marks.
    are_tokens_read: bool,
    /// The app waits for more of the request body.
    is_upload_pending: bool,
    /// The server has a frame to send, and has not asked for the next.
    is_frame_unread: bool,
    /// The stream has given its last event.
    is_complete: bool,
}

impl Conditions {
    fn keep_client_waiting(self) -> bool {
        !self.is_upload_pending
            && match self.awaited {
                Awaited::Head => true,
                Awaited::Token => {
                    let sees_next = self.tokens != TokenMarks::First || self.are_tokens_read;
                    sees_next && !self.is_frame_unread && !self.is_complete
                }
                Awaited::Nothing => false,
            }
    }

    /// Whether only its route can tell if this stream is waiting for a token.
    fn depend_on_route(self) -> bool {
        self.awaited == Awaited::Token
            && self.tokens == TokenMarks::NoneYet
            && !self.are_tokens_read
    }
}

/// The wait of a request that has ended.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Waited {
    pub(crate) longest: Seconds,
    pub(crate) is_slow: bool,
    /// It is a stream on a route that gives tokens, and it gave none.
    pub(crate) lacks_first_token: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Wait {
    /// The route's series in the gauge of stalled requests, and its objective's `within`.
    objective: Option<(SeriesId, Seconds)>,
    conditions: Conditions,
    /// The length of the present stretch, as of `updated`.
    present: Seconds,
    updated: Seconds,
    /// The longest of the stretches that have ended.
    longest: Seconds,
    listing: Option<Arc<Listing>>,
}

impl Wait {
    pub(crate) fn start(&mut self, now: Seconds) {
        (self.conditions, self.present, self.updated, self.longest) =
            (Conditions::default(), 0.0, now, 0.0);
    }

    /// Holds the request to its route's objective from now on, or to none.
    #[inline]
    pub(crate) fn set_objective(
        &mut self,
        objective: Option<(SeriesId, &Targets)>,
        open: &OpenRequests,
        shard: usize,
    ) {
        self.objective = objective.map(|(route, targets)| (route, targets.within));
        let Some((route, targets)) = objective else {
            return self.listing.iter().for_each(|listing| listing.close());
        };
        self.listing.take_if(|listing| !open.has(listing));
        self.listing.get_or_insert_with(|| open.list(shard)).open(route, targets.stalled_after);
        self.show();
    }

    pub(crate) fn is_upload_pending(&self) -> bool {
        self.conditions.is_upload_pending
    }

    pub(crate) fn set_upload_pending(&mut self, is_pending: bool, now: Seconds) {
        self.change(now, |wait| wait.conditions.is_upload_pending = is_pending);
    }

    pub(crate) fn set_frame_unread(&mut self, is_unread: bool, now: Seconds) {
        self.change(now, |wait| wait.conditions.is_frame_unread = is_unread);
    }

    /// Ends the wait for the head.
    #[inline]
    pub(crate) fn respond(&mut self, is_stream: bool, now: Seconds) {
        self.change(now, |wait| {
            wait.longest = wait.present;
            // The wait for a first token runs on from the request's start.
            if !is_stream || wait.conditions.tokens != TokenMarks::NoneYet {
                wait.present = 0.0;
            }
            wait.conditions.awaited = if is_stream { Awaited::Token } else { Awaited::Nothing };
            wait.conditions.is_frame_unread = true;
        });
    }

    /// Notes that the layer reads this response for tokens.
    #[cfg(feature = "llm")]
    pub(crate) fn read_tokens(&mut self, now: Seconds) {
        self.change(now, |wait| wait.conditions.are_tokens_read = true);
    }

    /// Takes a stream in which no token has been seen for one that gives none.
    #[cfg(feature = "llm")]
    pub(crate) fn expect_no_tokens(&mut self, now: Seconds) {
        if self.conditions.tokens == TokenMarks::NoneYet {
            self.change(now, |wait| wait.conditions.awaited = Awaited::Nothing);
        }
    }

    /// Ends a wait for a token. One that is marked before the head does not reach the client yet.
    pub(crate) fn token(&mut self, marks: TokenMarks, open: &OpenRequests, now: Seconds) {
        if self.conditions.tokens == TokenMarks::NoneYet {
            self.objective.inspect(|(route, _)| open.add_token_route(*route));
        }
        self.change(now, |wait| {
            wait.conditions.tokens = wait.conditions.tokens.max(marks);
            if wait.conditions.awaited == Awaited::Token {
                wait.longest = wait.longest.max(std::mem::take(&mut wait.present));
            }
        });
    }

    pub(crate) fn complete(&mut self, now: Seconds) {
        self.change(now, |wait| wait.conditions.is_complete = true);
    }

    /// Stops the stopwatch. `None` if the request has no objective.
    pub(crate) fn finish(&mut self, open: &OpenRequests, now: Seconds) -> Option<Waited> {
        let (route, within) = self.objective?;
        self.objective = None;
        self.advance(now);
        let Conditions { awaited, tokens, is_complete, .. } = self.conditions;
        let awaits_token = awaited == Awaited::Token
            && (!self.conditions.depend_on_route() || open.gives_tokens(route));
        self.listing.iter().for_each(|listing| listing.close());
        let last = if awaited == Awaited::Head || awaits_token { self.present } else { 0.0 };
        let longest = self.longest.max(last);
        let lacks_first_token = awaits_token && tokens == TokenMarks::NoneYet && !is_complete;
        Some(Waited { longest, is_slow: longest > within, lacks_first_token })
    }

    fn change(&mut self, now: Seconds, change: impl FnOnce(&mut Self)) {
        self.advance(now);
        change(self);
        self.show();
    }

    fn advance(&mut self, now: Seconds) {
        if self.conditions.keep_client_waiting() {
            self.present += clock::between(self.updated, now);
        }
        self.updated = now;
    }

    fn show(&self) {
        if let Some(listing) = self.listing.as_ref().filter(|_| self.objective.is_some()) {
            let since =
                self.conditions.keep_client_waiting().then_some(self.updated - self.present);
            listing.show(since, self.conditions.depend_on_route());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays steps such as `2:head`, each at its second. Returns the present wait that a survey
    /// shows at second 100, and the longest wait if the request ends then.
    fn play(open: &OpenRequests, steps: &str) -> (Seconds, Seconds) {
        let (mut wait, route) = (Wait::default(), SeriesId::at(7));
        let targets = Targets { allowed_ratios: [0.0; 2], within: 5.0, stalled_after: 30.0 };
        wait.start(0.0);
        wait.set_objective(Some((route, &targets)), open, 0);
        for (time, step) in steps.split_whitespace().map(|step| step.split_once(':').unwrap()) {
            let now = time.parse().unwrap();
            match step {
                "head" | "stream" => wait.respond(step == "stream", now),
                "upload" | "uploaded" => wait.set_upload_pending(step == "upload", now),
                "frame" | "poll" => wait.set_frame_unread(step == "frame", now),
                "first" => wait.token(TokenMarks::First, open, now),
                "token" => wait.token(TokenMarks::Each, open, now),
                _ => wait.complete(now),
            }
        }
        let shown = open.survey(100.0)[&route];
        assert_eq!(shown.stalled == 1, shown.longest > 30.0);
        let waited = wait.finish(open, 100.0).unwrap();
        assert!(open.survey(100.0).is_empty());
        (shown.longest, waited.longest)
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
            // Tokens before the head do not reach the client.
            ("1:token 2:token 9:head", (0.0, 9.0)),
            // Pings do not reset the wait for the first token.
            ("1:stream 1:poll 4:frame 4:poll 8:token 9:token 9:done", (0.0, 8.0)),
            ("1:stream 1:poll 2:token", (98.0, 98.0)),
            // The client reads nothing for 90 seconds.
            ("1:stream 1:poll 2:token 2:frame 92:poll 95:token", (5.0, 5.0)),
            ("1:stream 1:poll 3:first", (0.0, 3.0)),
        ] {
            assert_eq!(play(&OpenRequests::new(SeriesId::at(0)), steps), waits, "{steps}");
        }
    }

    #[test]
    fn a_stream_without_tokens_waits_once_its_route_has_given_one_unless_that_is_folded() {
        for (folded_routes, waits) in [(0, (100.0, 100.0)), (7, (0.0, 2.0))] {
            let open = OpenRequests::new(SeriesId::at(folded_routes));
            assert_eq!(play(&open, "1:stream 1:poll 2:token"), (98.0, 98.0));
            assert_eq!(play(&open, "2:stream 2:poll"), waits);
        }
    }
}
