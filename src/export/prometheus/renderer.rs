//! The thread that renders scrapes, so that they need no async runtime and hold none up.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    process,
    sync::mpsc::{self, Receiver, SyncSender},
    thread,
    time::Duration,
};

use bytes::Bytes;
use futures_channel::oneshot;

use super::{
    body::ScrapeBody,
    encode::{Format, Snapshot},
    outbox::{Outbox, Room},
};
use crate::{error::BuildError, util::clock};

/// The scrapes that may wait in the queue. The thread holds at most as many again.
const MAX_WAITING: usize = 1_024;

/// How often the thread looks for room while scrapers that are still reading hold it all.
const ROOM_CHECK_INTERVAL: Duration = Duration::from_millis(10);

/// Why a scrape is answered with a 503.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Unavailable {
    /// This process is a fork of the one that has the meter's threads.
    Forked,
    QueueFull,
    /// Scrapes that cannot be taken back hold all the memory.
    NoRoom,
    Panicked,
}

impl Unavailable {
    /// The cause and the fix, for a warning.
    pub(super) fn explanation(self) -> &'static str {
        match self {
            Self::Forked => {
                "the meter was built before fork(), and its threads are not in this process; \
                 build it after the fork"
            }
            Self::QueueFull => {
                "too many scrapes are waiting; keep the endpoint from clients other than scrapers"
            }
            Self::NoRoom => {
                "unread scrapes hold all the memory that they may; serve them with `respond_to` \
                 in place of `scrape`, so that a stalled one can be taken back"
            }
            Self::Panicked => "rendering it panicked; report this bug with the panic's message",
        }
    }

    /// The response's body. It explains the one cause that trying again will not cure.
    pub(super) fn body(self) -> Bytes {
        if self == Self::Forked { self.explanation().into() } else { Bytes::new() }
    }
}

struct WaitingScrape {
    format: Format,
    reply: oneshot::Sender<Result<ScrapeBody, Unavailable>>,
}

/// Sends scrapes to the thread that renders them. The thread ends when the last clone of this is
/// dropped.
#[derive(Clone)]
pub(super) struct Renderer {
    queue: SyncSender<WaitingScrape>,
    /// The process that has the thread.
    process: u32,
}

impl Renderer {
    /// Starts the thread. `snapshot` gives `None` once the endpoint is gone.
    pub(super) fn start(
        snapshot: impl Fn() -> Option<Snapshot> + Send + 'static,
    ) -> Result<Self, BuildError> {
        let (queue, arrivals) = mpsc::sync_channel(MAX_WAITING);
        thread::Builder::new()
            .name("tower-meter-scrape".into())
            .spawn(move || serve(&arrivals, snapshot))
            .map_err(BuildError::Thread)?;
        Ok(Self { queue, process: process::id() })
    }

    /// Awaits `prepare`, and then the rendering. What `prepare` gives lives until that is made.
    pub(super) async fn render(
        &self,
        format: Format,
        prepare: impl Future,
    ) -> Result<ScrapeBody, Unavailable> {
        if process::id() != self.process {
            return Err(Unavailable::Forked);
        }
        let _prepared = prepare.await;
        let (reply, answer) = oneshot::channel();
        let scrape = WaitingScrape { format, reply };
        self.queue.try_send(scrape).map_err(|_| Unavailable::QueueFull)?;
        answer.await.unwrap_or(Err(Unavailable::Panicked))
    }
}

fn serve(arrivals: &Receiver<WaitingScrape>, snapshot: impl Fn() -> Option<Snapshot>) {
    let mut waiting = Vec::new();
    let mut outbox = Outbox::default();
    loop {
        if waiting.is_empty() {
            let Ok(first) = arrivals.recv() else { return };
            waiting.push(first);
        }
        waiting.extend(arrivals.try_iter().take(MAX_WAITING - waiting.len()));
        waiting.retain(|scrape| !scrape.reply.is_canceled());
        if waiting.is_empty() {
            continue;
        }
        match outbox.make_room(clock::now()) {
            Room::Free => {
                // The snapshot is taken after the last of these scrapes arrived, so none is stale.
                let answer = || snapshot().map(|taken| answer(&mut waiting, &mut outbox, &taken));
                if !matches!(catch_unwind(AssertUnwindSafe(answer)), Ok(Some(()))) {
                    waiting.clear();
                }
            }
            Room::HeldByReaders => thread::sleep(ROOM_CHECK_INTERVAL),
            Room::HeldByApp => {
                for scrape in waiting.drain(..) {
                    let _ = scrape.reply.send(Err(Unavailable::NoRoom));
                }
            }
        }
    }
}

/// Renders each format once, for all who wait for it. Those for whom there is no room keep waiting.
fn answer(waiting: &mut Vec<WaitingScrape>, outbox: &mut Outbox, snapshot: &Snapshot) {
    while let Some(format) = waiting.first().map(|scrape| scrape.format)
        && outbox.make_room(clock::now()) == Room::Free
    {
        let rendering = outbox.hold(format.encode(snapshot));
        for scrape in waiting.extract_if(.., |scrape| scrape.format == format) {
            // An error only means that this scraper hung up.
            let _ = scrape.reply.send(Ok(outbox.body(rendering.clone())));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{cell::Cell, panic::resume_unwind};

    use futures_util::{FutureExt, future::join_all};

    use super::*;

    async fn scrape(renderer: &Renderer) -> Option<Unavailable> {
        renderer.render(Format::Text, async {}).await.err()
    }

    fn empty() -> Option<Snapshot> {
        Some(Snapshot::new(Vec::new()))
    }

    #[tokio::test]
    async fn the_scrape_after_a_panic_works() {
        let is_first = Cell::new(true);
        let snapshot = move || if is_first.take() { resume_unwind(Box::new(())) } else { empty() };
        let renderer = Renderer::start(snapshot).unwrap();
        assert_eq!(scrape(&renderer).await, Some(Unavailable::Panicked));
        assert_eq!(scrape(&renderer).await, None);
    }

    #[test]
    fn another_process_is_refused_at_once_and_runs_no_hook() {
        let forked = Renderer { process: process::id() + 1, ..Renderer::start(empty).unwrap() };
        let answer = forked.render(Format::Text, std::future::pending::<()>()).now_or_never();
        assert_eq!(answer.unwrap().err(), Some(Unavailable::Forked));
    }

    #[tokio::test]
    async fn a_full_queue_refuses_scrapes_and_answers_those_in_it() {
        let (entered, has_entered) = mpsc::channel();
        let (release, released) = mpsc::channel::<()>();
        let snapshot = move || {
            let _ = (entered.send(()), released.recv());
            empty()
        };
        let renderer = Renderer::start(snapshot).unwrap();
        let mut first = Box::pin(scrape(&renderer));
        assert!((&mut first).now_or_never().is_none());
        has_entered.recv().unwrap();
        let mut queued = Vec::from_iter((0..MAX_WAITING).map(|_| Box::pin(scrape(&renderer))));
        assert!(queued.iter_mut().all(|scrape| scrape.now_or_never().is_none()));
        assert_eq!(scrape(&renderer).await, Some(Unavailable::QueueFull));
        drop(release);
        assert_eq!(join_all(queued).await, [None; MAX_WAITING]);
    }
}
