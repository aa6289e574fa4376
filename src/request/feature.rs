//! A feature's side of a meter, and how it is set up.

use std::sync::Arc;

use http::{Extensions, request::Parts};

use super::{
    observer::{End, Observers},
    record::Record,
};
use crate::{
    schema::{CORE_METRICS, FamilyId, Metric, Use},
    store::{Gauges, Samples, Store},
};

/// Work that runs under no lock before a request is counted, and returns more samples for it.
pub(crate) type UnlockedWork<'a> = Box<dyn FnOnce(&Store) -> Samples + 'a>;

/// A feature that is on. It holds its settings and its families' ids, and adds its
/// [`Observer`](super::Observer) to the requests that use it.
#[expect(unused_variables)]
pub(crate) trait Feature: Send + Sync {
    /// A served request has arrived. Its route and labels have not been read yet.
    fn on_start(&self, record: &mut Record<'_>, parts: &Parts, observers: &mut Observers) {}

    /// The request has its route. A mounted router or the handler may give it another later, and
    /// the route may be an excluded one.
    fn on_route(&self, record: &mut Record<'_>, observers: &mut Observers) {}

    /// The app is making an outbound call, which has its labels.
    #[cfg_attr(not(feature = "templates"), expect(dead_code))]
    fn on_call(&self, record: &mut Record<'_>, parts: &Parts, observers: &mut Observers) {}

    /// The call that has just started is one of an `llm()` client's to its model.
    #[cfg_attr(not(all(feature = "llm", feature = "templates")), expect(dead_code))]
    fn on_model_call(&self, observers: &mut Observers) {}

    /// The observers have heard of the request's end. This is the way to run the app's code then.
    fn before_count(
        &self,
        record: &Record<'_>,
        observers: &mut Observers,
        end: &End,
    ) -> Option<UnlockedWork<'_>> {
        None
    }
}

/// What the features of one meter have declared, while it is being built.
pub(crate) struct Setup {
    /// Indexed by [`FamilyId`].
    pub(crate) metrics: Vec<(Metric<'static>, Use)>,
    pub(crate) features: Vec<Box<dyn Feature>>,
    pub(crate) gauges: Vec<Arc<dyn Gauges>>,
    pub(crate) ids: Extensions,
}

impl Setup {
    /// With the core's metrics, and no feature.
    pub(crate) fn new() -> Self {
        let mut setup = Self {
            metrics: Vec::new(),
            features: Vec::new(),
            gauges: Vec::new(),
            ids: Extensions::new(),
        };
        for (id, metric) in CORE_METRICS {
            assert_eq!(setup.declare(metric, Use::Always), id);
        }
        setup
    }

    /// Declares a metric. A feature that is off does this too, so that the builder knows the name.
    pub(crate) fn declare(&mut self, metric: Metric<'static>, used: Use) -> FamilyId {
        self.metrics.push((metric, used));
        FamilyId::at(self.metrics.len() - 1)
    }

    /// Has `feature` told of every request. Leave out a feature that is off.
    pub(crate) fn turn_on(&mut self, feature: impl Feature + 'static) {
        self.features.push(Box::new(feature));
    }

    /// Keeps the ids of families that the app's code writes on demand, for
    /// [`Schema::ids`](crate::schema::Schema::ids).
    pub(crate) fn keep_ids(&mut self, ids: impl Copy + Send + Sync + 'static) {
        self.ids.insert(ids);
    }
}
