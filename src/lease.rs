//! Shared ownership of a meter, without a reference count that all threads write to.
//!
//! axum clones a service for every request. With a plain `Arc`, that count would be the most
//! contended word in the process, so each shard has an `Arc` of its own around the shared one.

use std::{
    ops::Deref,
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicUsize, Ordering},
    },
};

use crossbeam_utils::CachePadded;

use crate::{
    labels::Intake,
    schema::Schema,
    store::{SHARDS, Store},
    worker::Worker,
};

/// All that the requests of one meter have in common.
pub(crate) struct Shared {
    pub(crate) schema: Arc<Schema>,
    pub(crate) intake: Intake,
    pub(crate) store: Store,
    pub(crate) worker: Worker,
    holders: OnceLock<[Weak<Holder>; SHARDS]>,
}

impl Shared {
    pub(crate) fn new(schema: Arc<Schema>, intake: Intake, store: Store, worker: Worker) -> Self {
        Self { schema, intake, store, worker, holders: OnceLock::new() }
    }
}

/// A shard's number, and the meter.
type Holder = CachePadded<(usize, Arc<Shared>)>;

/// A meter, as the threads of one shard hold it.
pub(crate) struct Lease(Arc<Holder>);

impl Lease {
    pub(crate) fn shard(&self) -> usize {
        self.0.0
    }

    pub(crate) fn is_of_same_meter(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0.1, &other.0.1)
    }
}

/// A clone is of the calling thread's shard. Any shard is correct, so if the [`Leases`] are gone
/// and that shard's with them, this one serves.
impl Clone for Lease {
    #[inline]
    fn clone(&self) -> Self {
        let shard = current_shard();
        let own = || self.holders.get()?[shard].upgrade();
        Self((shard != self.shard()).then(own).flatten().unwrap_or_else(|| Arc::clone(&self.0)))
    }
}

impl Deref for Lease {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0.1
    }
}

/// One lease for each shard. The meter, its layers and the services that they make keep them.
#[derive(Clone)]
pub(crate) struct Leases(Arc<[Lease; SHARDS]>);

impl Leases {
    pub(crate) fn new(shared: &Arc<Shared>) -> Self {
        let leases =
            std::array::from_fn(|shard| Lease(Arc::new((shard, Arc::clone(shared)).into())));
        shared.holders.get_or_init(|| leases.each_ref().map(|lease| Arc::downgrade(&lease.0)));
        Self(Arc::new(leases))
    }

    pub(crate) fn current(&self) -> &Lease {
        &self.0[current_shard()]
    }
}

#[inline]
fn current_shard() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local! {
        static SHARD: usize = THREADS.fetch_add(1, Ordering::Relaxed) % SHARDS;
    }
    SHARD.with(|shard| *shard)
}
