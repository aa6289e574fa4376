//! What the layer needs of a recorder that the app owns.

use std::sync::Arc;

use crate::schema::{Family, Pair};

/// Where a meter's series go in place of the endpoint.
pub(crate) trait Backend: Send + Sync {
    /// Changes when another recorder takes this one's place.
    fn identity(&self) -> usize {
        0
    }

    /// Gives a family's help to a recorder that has not had it.
    fn describe(&self, _: &Family) {}

    /// `None` for a family whose series the store should keep itself. This runs under a lock.
    fn writer(self: Arc<Self>, family: &Family, labels: &[Pair]) -> Option<Box<dyn Writer>>;
}

/// Writes to one series. A recorder may expire a series or be installed late, and either leaves a
/// cached handle silently dead, so a writer holds a key and registers it on every use.
pub(crate) trait Writer: Send + Sync {
    fn increment(&self, count: u64);
    fn set(&self, level: f64);
    fn record(&self, value: f64, count: usize);
}
