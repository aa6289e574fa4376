//! Gauges whose values a feature works out at upkeep, and not on a request's path.

use std::fmt::Debug;

use super::ledger::Ledger;
use crate::{admission::SeriesId, clock::Seconds};

/// Sets families that are written [by upkeep](crate::schema::Write::ByUpkeep). The store calls it
/// under the ledger's lock, before each scrape and every few seconds.
pub(crate) trait Gauges: Debug + Send + Sync {
    /// Makes the series that exist before any request.
    fn start(&self, ledger: &mut Ledger);

    fn set(&self, ledger: &mut Ledger, now: Seconds);

    /// The shortest time whose passing the gauges have to show.
    fn resolution(&self) -> Option<Seconds>;

    /// The series that open requests refer to, which must not be freed.
    fn in_use(&self) -> Vec<SeriesId>;

    /// Forgets series that have been freed, since their numbers will be others'.
    fn forget(&self, freed: &[SeriesId]);
}
