//! The durations of requests and calls to a model. The GenAI conventions have metrics for them
//! alone, where the endpoint has only those of all requests and calls.

use crate::{
    clock,
    labels::MethodLabel,
    request::{End, Feature, Observer, Observers, Record, Setup},
    schema::{FamilyId, Kind, Metric, Subject, Use},
};

/// What setters call `gen_ai.server.request.duration`.
pub(super) const SERVED: &str = "gen_ai_server_request_duration_seconds";

/// What setters call `gen_ai.client.operation.duration`.
pub(super) const OUTBOUND: &str = "gen_ai_client_operation_duration_seconds";

pub(super) fn set_up(setup: &mut Setup, routes: Vec<String>) {
    // The conventions give the help.
    let metric = |name, subject| Metric { name, help: "", kind: Kind::Durations, subject };
    let served = setup.declare(metric(SERVED, Subject::Request), Use::on_routes(&routes));
    let outbound = setup.declare(metric(OUTBOUND, Subject::CallTokens), Use::OnDemand);
    setup.turn_on(ModelDurations { routes, served, outbound });
}

struct ModelDurations {
    routes: Vec<String>,
    served: FamilyId,
    outbound: FamilyId,
}

impl Feature for ModelDurations {
    fn on_route(&self, record: &mut Record<'_>, observers: &mut Observers) {
        if record.labels().is_on(&self.routes) {
            observers.find_or_add(|| Timer(self.served));
        }
    }

    fn on_model_call(&self, observers: &mut Observers) {
        observers.add(Timer(self.outbound));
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
