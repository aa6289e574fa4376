//! Shared ownership of a meter, without a reference count that all threads write to.
//!
//! axum clones a service for every request. With a plain `Arc`, that count would be the most
//! contended word in the process, so each shard has an `Arc` of its own around the shared one.

use std::{
    ops::Deref,
    sync::{Arc, OnceLock, Weak},
};

use crossbeam_utils::CachePadded;

use super::feature::Feature;
use crate::{
    schema::Schema,
    source::LabelReader,
    store::Store,
    util::{SHARDS, Worker, current_shard},
};

/// All that the requests of one meter have in common.
pub(crate) struct MeterCore {
    pub(crate) schema: Arc<Schema>,
    pub(crate) reader: LabelReader,
    pub(crate) store: Store,
    /// The features that are on, and that have a say in served requests.
    pub(crate) features: Vec<Box<dyn Feature>>,
    _worker: Worker,
    holders: OnceLock<[Weak<Holder>; SHARDS]>,
}

impl MeterCore {
    pub(crate) fn new(
        schema: Arc<Schema>,
        reader: LabelReader,
        store: Store,
        features: Vec<Box<dyn Feature>>,
        worker: Worker,
    ) -> Self {
        Self { schema, reader, store, features, _worker: worker, holders: OnceLock::new() }
    }
}

/// A shard's number, and the meter.
type Holder = CachePadded<(usize, Arc<MeterCore>)>;

/// A meter, as the threads of one shard hold it.
pub(crate) struct MeterRef(Arc<Holder>);

impl MeterRef {
    pub(crate) fn shard(&self) -> usize {
        self.0.0
    }

    pub(crate) fn is_of_same_meter(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0.1, &other.0.1)
    }
}

/// A clone belongs to the calling thread's shard. If the [`MeterRefs`] have been dropped, it stays
/// in the original's shard, which is slower but just as correct.
impl Clone for MeterRef {
    #[inline]
    fn clone(&self) -> Self {
        let shard = current_shard();
        let own = || self.holders.get()?[shard].upgrade();
        Self((shard != self.shard()).then(own).flatten().unwrap_or_else(|| Arc::clone(&self.0)))
    }
}

impl Deref for MeterRef {
    type Target = MeterCore;

    fn deref(&self) -> &MeterCore {
        &self.0.1
    }
}

/// One [`MeterRef`] for each shard. The meter, its layers and the services that they make keep them.
#[derive(Clone)]
pub(crate) struct MeterRefs(Arc<[MeterRef; SHARDS]>);

impl MeterRefs {
    pub(crate) fn new(shared: &Arc<MeterCore>) -> Self {
        let refs =
            std::array::from_fn(|shard| MeterRef(Arc::new((shard, Arc::clone(shared)).into())));
        shared.holders.get_or_init(|| refs.each_ref().map(|meter| Arc::downgrade(&meter.0)));
        Self(Arc::new(refs))
    }

    pub(crate) fn current(&self) -> &MeterRef {
        &self.0[current_shard()]
    }
}
