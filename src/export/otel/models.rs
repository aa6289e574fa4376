//! Requests and calls to a model, which the GenAI conventions measure apart from all others.

use http::{Method, request::Parts};
#[cfg(feature = "llm")]
use {
    super::exchange::Outbound,
    crate::{
        features::tokens::{self, Counting},
        request::{Head, Interest},
        schema::LabelId,
    },
};

use crate::{
    request::{End, Feature, Observer, Observers, Record, Setup},
    schema::{FamilyId, Kind, MethodLabel, Metric, Subject, Use},
    util::clock,
};

/// The family of `gen_ai.server.request.duration`.
pub(super) const SERVED: &str = "gen_ai_server_request_duration_seconds";

/// The family of `gen_ai.client.inference.duration`.
pub(super) const INFERENCE: &str = "gen_ai_client_inference_duration_seconds";

/// The family of `gen_ai.client.embeddings.duration`.
pub(super) const EMBEDDINGS: &str = "gen_ai_client_embeddings_duration_seconds";

/// The family of `gen_ai.client.embeddings.operation.input_tokens`.
pub(super) const EMBEDDINGS_INPUT: &str = "gen_ai_client_embeddings_operation_input_tokens";

/// Follows the operation of a call whose request named no model. Its label `model` is then the
/// answer's, which the conventions give another attribute.
pub(super) const MODEL_IS_ANSWERS: char = '*';

const EMBED: &str = "embeddings";

/// The conventions' operations, by how the path of a model's API ends. The first that fits counts.
const OPERATIONS: [(&str, &str); 12] = [
    ("/chat/completions", "chat"),
    ("/responses", "chat"),
    ("/messages", "chat"),
    ("/chat", "chat"),
    ("/completions", "text_completion"),
    ("/generate", "text_completion"),
    (":generateContent", "generate_content"),
    (":streamGenerateContent", "generate_content"),
    ("/embeddings", EMBED),
    ("/embed", EMBED),
    (":embedContent", EMBED),
    (":batchEmbedContents", EMBED),
];

/// What a request asks of a model, or the empty string if its path does not say.
pub(super) fn operation(parts: &Parts) -> &'static str {
    if parts.method != Method::POST {
        return "";
    }
    let path = parts.uri.path();
    OPERATIONS.iter().find(|(end, _)| path.ends_with(end)).map_or("", |(_, operation)| operation)
}

/// A model serves these `routes`.
pub(super) fn set_up(setup: &mut Setup, routes: Vec<String>) {
    // The conventions give the help and the buckets.
    let metric = |name, kind, subject| Metric { name, help: "", kind, subject };
    let served = metric(SERVED, Kind::Durations, Subject::Request);
    let served = setup.declare(served, Use::on_routes(&routes));
    let mut of_calls =
        |name, kind| setup.declare(metric(name, kind, Subject::CallTokens), Use::OnDemand);
    let models = Models {
        routes,
        served,
        inference: of_calls(INFERENCE, Kind::Durations),
        embeddings: of_calls(EMBEDDINGS, Kind::Durations),
        embeddings_input: of_calls(EMBEDDINGS_INPUT, Kind::Histogram(None, &[])),
    };
    setup.turn_on(models);
}

#[cfg_attr(not(feature = "llm"), expect(dead_code))]
struct Models {
    routes: Vec<String>,
    served: FamilyId,
    inference: FamilyId,
    embeddings: FamilyId,
    embeddings_input: FamilyId,
}

impl Feature for Models {
    fn on_route(&self, record: &mut Record<'_>, observers: &mut Observers) {
        if record.labels().is_on(&self.routes) {
            observers.find_or_add(|| ServedTimer(self.served));
        }
    }

    #[cfg(feature = "llm")]
    fn on_model_call(&self, observers: &mut Observers) {
        let operation = observers.find::<Outbound>().map_or("", |call| call.operation);
        let (duration, counting) = match operation {
            EMBED => (self.embeddings, Counting::InputInto(self.embeddings_input)),
            _ => (self.inference, Counting::AsReported),
        };
        tokens::set_counting(observers, counting);
        observers.add(CallTimer { duration, operation });
    }
}

/// Gives a family the duration of a POST. Other methods ask a model for no work.
struct ServedTimer(FamilyId);

impl Observer for ServedTimer {
    fn on_end(&mut self, record: &mut Record<'_>, end: &End) {
        if end.ending.labels.method == MethodLabel::POST {
            record.add_sample(self.0, clock::between(record.started(), end.at));
        }
    }
}

/// Gives a family the duration of a call, and notes whether the request named its model.
#[cfg(feature = "llm")]
struct CallTimer {
    duration: FamilyId,
    operation: &'static str,
}

#[cfg(feature = "llm")]
impl Observer for CallTimer {
    fn on_head(&mut self, record: &mut Record<'_>, _: &Head<'_>) -> Interest {
        let model = record.schema().labels.model;
        if model.is_some_and(|model| record.labels().value(model) == Ok("")) {
            let operation = format!("{}{MODEL_IS_ANSWERS}", self.operation);
            record.labels_mut().set(LabelId::OPERATION, &operation, usize::MAX);
        }
        Interest::Nothing
    }

    fn on_end(&mut self, record: &mut Record<'_>, end: &End) {
        record.add_sample(self.duration, clock::between(record.started(), end.at));
    }
}
