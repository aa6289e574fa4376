//! The present waits of open requests, which a scrape reads without locking any request.

use std::sync::{
    Arc, Mutex, PoisonError, RwLock,
    atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed},
};

use crossbeam_utils::CachePadded;
use foldhash::{HashMap, HashSet};

use crate::{
    admission::SeriesId,
    clock::{self, Seconds},
    lock::lock,
    thread_shard::SHARDS,
};

/// What one request shows of its wait. A record keeps its listing when it is recycled, so most
/// requests only store to it.
#[derive(Debug)]
pub(super) struct Listing {
    /// The [`OpenRequests::id`] of the list that it is in.
    owner: u64,
    /// The route, as its series in the gauge of stalled requests. None once the request has ended.
    route: AtomicU32,
    /// When the present wait began, as `f64` bits. Infinity while the request is not waiting.
    since: AtomicU64,
    /// As `f64` bits.
    stalled_after: AtomicU64,
    /// The request is a stream with no token so far, whose wait counts only if its route gives them.
    depends_on_route: AtomicBool,
}

impl Listing {
    pub(super) fn open(&self, route: SeriesId, stalled_after: Seconds) {
        self.stalled_after.store(stalled_after.to_bits(), Relaxed);
        self.route.store(SeriesId::to_bits(Some(route)), Relaxed);
    }

    pub(super) fn show(&self, since: Option<Seconds>, depends_on_route: bool) {
        self.depends_on_route.store(depends_on_route, Relaxed);
        self.since.store(since.unwrap_or(f64::INFINITY).to_bits(), Relaxed);
    }

    pub(super) fn close(&self) {
        self.route.store(SeriesId::to_bits(None), Relaxed);
        self.show(None, false);
    }
}

/// The waits of one route's open requests.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RouteWaits {
    pub(crate) stalled: u32,
    pub(crate) longest: Seconds,
}

/// Each route that has an open request, as its series in the gauge of stalled requests.
pub(crate) type Survey = HashMap<SeriesId, RouteWaits>;

/// The listings of one shard's threads.
type Listings = Mutex<Vec<Arc<Listing>>>;

#[derive(Debug)]
pub(crate) struct OpenRequests {
    /// Tells one meter's list from another's, since a thread's pooled records serve all meters.
    id: u64,
    listings: Box<[CachePadded<Listings>; SHARDS]>,
    /// The routes on which a request has marked a token.
    token_routes: RwLock<HashSet<SeriesId>>,
    /// The route `_OTHER`. It stands for many routes, so one token says nothing of the rest.
    folded_routes: SeriesId,
}

impl OpenRequests {
    pub(crate) fn new(folded_routes: SeriesId) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            listings: Box::new(std::array::from_fn(|_| CachePadded::default())),
            token_routes: RwLock::default(),
            folded_routes,
        }
    }

    pub(super) fn has(&self, listing: &Listing) -> bool {
        listing.owner == self.id
    }

    /// A new listing, which stays in the list until its record drops it.
    #[cold]
    pub(super) fn list(&self, shard: usize) -> Arc<Listing> {
        let listing = Arc::new(Listing {
            owner: self.id,
            route: SeriesId::to_bits(None).into(),
            since: f64::INFINITY.to_bits().into(),
            stalled_after: 0.into(),
            depends_on_route: false.into(),
        });
        let listings = &mut *lock(&self.listings[shard]);
        if listings.len() == listings.capacity() {
            listings.retain(|listing| Arc::strong_count(listing) > 1);
            // Twice the room, or each later listing might search a list that is nearly full.
            listings.reserve(listings.len());
        }
        listings.push(Arc::clone(&listing));
        listing
    }

    pub(super) fn gives_tokens(&self, route: SeriesId) -> bool {
        self.token_routes.read().unwrap_or_else(PoisonError::into_inner).contains(&route)
    }

    pub(super) fn add_token_route(&self, route: SeriesId) {
        if route != self.folded_routes && !self.gives_tokens(route) {
            self.token_routes.write().unwrap_or_else(PoisonError::into_inner).insert(route);
        }
    }

    /// Forgets series that have been freed, since their numbers will be others'.
    pub(crate) fn forget(&self, freed: &[SeriesId]) {
        let mut routes = self.token_routes.write().unwrap_or_else(PoisonError::into_inner);
        freed.iter().for_each(|series| _ = routes.remove(series));
    }

    pub(crate) fn survey(&self, now: Seconds) -> Survey {
        let token_routes = self.token_routes.read().unwrap_or_else(PoisonError::into_inner).clone();
        let mut survey = Survey::default();
        for listings in self.listings.iter() {
            lock(listings).retain(|listing| {
                if let Some(route) = SeriesId::from_bits(listing.route.load(Relaxed)) {
                    let waits = survey.entry(route).or_default();
                    if !listing.depends_on_route.load(Relaxed) || token_routes.contains(&route) {
                        let seconds = |bits: &AtomicU64| f64::from_bits(bits.load(Relaxed));
                        let wait = clock::between(seconds(&listing.since), now);
                        waits.stalled += u32::from(wait > seconds(&listing.stalled_after));
                        waits.longest = waits.longest.max(wait);
                    }
                }
                Arc::strong_count(listing) > 1
            });
        }
        survey
    }
}
