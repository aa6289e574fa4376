//! The present waits of open requests, which a scrape reads without locking any request, and the
//! gauges that show them.

use std::sync::{
    Arc, Mutex, OnceLock, PoisonError, RwLock,
    atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed},
};

use crossbeam_utils::CachePadded;
use foldhash::{HashMap, HashSet};

use super::setting::TargetsByRoute;
use crate::{
    admission::SeriesId,
    schema::{FamilyId, LabelId, OTHER, Outcome},
    store::{Gauges, Ledger},
    util::{
        SHARDS,
        clock::{self, Seconds},
        lock,
    },
};

/// What one request shows of its wait. Later requests reuse it, so most only store to it.
#[derive(Debug)]
pub(super) struct Listing {
    /// The route, as its series in the gauge of stalled requests. None while no request uses it.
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

/// The routes on which a request has given a token. A stream on one of them waits for its first.
#[derive(Debug, Default)]
pub(super) struct TokenRoutes {
    routes: RwLock<HashSet<SeriesId>>,
    /// The route `_OTHER`. It stands for many routes, so one token says nothing of the rest.
    pub(super) folded: OnceLock<SeriesId>,
}

impl TokenRoutes {
    pub(super) fn has(&self, route: SeriesId) -> bool {
        self.routes.read().unwrap_or_else(PoisonError::into_inner).contains(&route)
    }

    pub(super) fn add(&self, route: SeriesId) {
        if self.folded.get() != Some(&route) && !self.has(route) {
            self.routes.write().unwrap_or_else(PoisonError::into_inner).insert(route);
        }
    }

    pub(super) fn forget(&self, freed: &[SeriesId]) {
        let mut routes = self.routes.write().unwrap_or_else(PoisonError::into_inner);
        for series in freed {
            routes.remove(series);
        }
    }
}

/// The waits of one route's open requests.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct RouteWaits {
    pub(super) stalled: u32,
    pub(super) longest: Seconds,
}

/// The listings of one shard's threads.
type Listings = Mutex<Vec<Arc<Listing>>>;

/// The open requests of one meter.
#[derive(Debug)]
pub(super) struct OpenRequests {
    listings: Box<[CachePadded<Listings>; SHARDS]>,
    pub(super) token_routes: TokenRoutes,
}

impl OpenRequests {
    pub(super) fn new() -> Self {
        let listings = Box::new(std::array::from_fn(|_| CachePadded::default()));
        Self { listings, token_routes: TokenRoutes::default() }
    }

    /// A new listing, which stays in the list for as long as anything else refers to it.
    #[cold]
    pub(super) fn add_listing(&self, shard: usize) -> Arc<Listing> {
        let listing = Arc::new(Listing {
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

    /// Each route that has an open request, as its series in the gauge of stalled requests.
    pub(super) fn survey(&self, now: Seconds) -> HashMap<SeriesId, RouteWaits> {
        let mut survey = HashMap::<_, RouteWaits>::default();
        for listings in self.listings.iter() {
            let listings = &mut *lock(listings);
            listings.retain(|listing| Arc::strong_count(listing) > 1);
            for listing in listings {
                let Some(route) = SeriesId::from_bits(listing.route.load(Relaxed)) else {
                    continue;
                };
                let waits = survey.entry(route).or_default();
                if !listing.depends_on_route.load(Relaxed) || self.token_routes.has(route) {
                    let seconds = |bits: &AtomicU64| f64::from_bits(bits.load(Relaxed));
                    let wait = clock::between(seconds(&listing.since), now);
                    waits.stalled += u32::from(wait > seconds(&listing.stalled_after));
                    waits.longest = waits.longest.max(wait);
                }
            }
        }
        survey
    }
}

/// A route's series in the gauge of stalled requests stands for the route, whose name may be folded
/// or retired. So that series is kept even if the gauge is disabled.
#[derive(Debug)]
pub(super) struct ObjectiveGauges {
    pub(super) stalled: FamilyId,
    pub(super) longest_wait: FamilyId,
    pub(super) budget_ratio: FamilyId,
    pub(super) targets: TargetsByRoute,
    pub(super) open: OpenRequests,
}

impl Gauges for ObjectiveGauges {
    fn start(&self, ledger: &mut Ledger) {
        let folded = ledger.admission.grant(self.stalled, &[(LabelId::ROUTE, OTHER)]);
        self.open.token_routes.folded.get_or_init(|| folded);
        for route in &self.targets.named_routes {
            ledger.admission.allow(LabelId::ROUTE, route);
            let series = ledger.admission.grant(self.stalled, &[(LabelId::ROUTE, route)]);
            ledger.expose(series);
        }
    }

    fn set(&self, ledger: &mut Ledger, now: Seconds) {
        let survey = self.open.survey(now);
        for series in ledger.series_of(self.stalled) {
            let name = ledger.admission.route_of(series);
            let (route, waits) =
                ((LabelId::ROUTE, &*name), survey.get(&series).copied().unwrap_or_default());
            ledger.set_gauge(self.stalled, &[route], waits.stalled.into());
            ledger.set_gauge(self.longest_wait, &[route], waits.longest);
            let Some(targets) = self.targets.of_route(name.as_bytes()) else { continue };
            for (outcome, ratio) in Outcome::BUDGETED.into_iter().zip(targets.allowed_ratios) {
                ledger.set_gauge(
                    self.budget_ratio,
                    &[route, (LabelId::OUTCOME, outcome.as_str())],
                    ratio,
                );
            }
        }
    }

    fn resolution(&self) -> Option<Seconds> {
        self.targets.soonest_stall()
    }

    fn in_use(&self) -> Vec<SeriesId> {
        self.open.survey(clock::now()).into_keys().collect()
    }

    fn forget(&self, freed: &[SeriesId]) {
        self.open.token_routes.forget(freed);
    }
}
