//! The durations of the requests to a model. The GenAI conventions have a metric for them alone,
//! where the endpoint has only that of all requests.

use crate::{
    clock,
    labels::MethodLabel,
    request::{End, Feature, Observer, Observers, Record, Setup},
    schema::{FamilyId, Kind, Metric, Subject, Use},
};

/// What setters call `gen_ai.server.request.duration`.
pub(super) const SERVED: &str = "gen_ai_server_request_duration_seconds";

pub(super) fn set_up(setup: &mut Setup, routes: Vec<String>) {
    let metric =
        Metric { name: SERVED, help: "", kind: Kind::Durations, subject: Subject::Request };
    let served = setup.declare(metric, Use::on_routes(&routes));
    if !routes.is_empty() {
        setup.turn_on(ModelRoutes { routes, served });
    }
}

struct ModelRoutes {
    routes: Vec<String>,
    served: FamilyId,
}

impl Feature for ModelRoutes {
    fn on_route(&self, record: &mut Record<'_>, observers: &mut Observers) {
        if record.labels().is_on(&self.routes) {
            observers.find_or_add(|| Timer(self.served));
        }
    }
}

/// Gives a family the duration of a POST. Other methods ask a model for no work.
struct Timer(FamilyId);

impl Observer for Timer {
    fn on_end(&mut self, record: &mut Record<'_>, end: &End) {
        if end.ending.labels.method == MethodLabel::POST {
            record.add_sample(self.0, clock::between(record.started(), end.at));
        }
    }
}
