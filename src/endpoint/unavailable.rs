use bytes::Bytes;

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
