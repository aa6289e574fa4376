//! How the labels of a family's series become attributes.

use std::sync::Arc;

use opentelemetry::KeyValue;

use super::conventions::{Convention, Topic};
use crate::{
    labels::{OTHER, UNMATCHED},
    schema::{Family, LabelId, Labels, Pair},
};

const OPERATION: &str = "gen_ai.operation.name";
const PROVIDER: &str = "gen_ai.provider.name";

/// The labels that the conventions' metrics gain, by the names of their attributes.
pub(super) const ADDED_LABELS: [(LabelId, &str); 6] = [
    (LabelId::SCHEME, "url.scheme"),
    (LabelId::VERSION, "network.protocol.version"),
    (LabelId::SENT_STATUS, "http.response.status_code"),
    (LabelId::ERROR_TYPE, "error.type"),
    (LabelId::OPERATION, OPERATION),
    (LabelId::SERVER, "server.address"),
];

/// What becomes of a label that the conventions define.
#[derive(Clone, Copy, Debug)]
enum Rule {
    /// It is a string under this key.
    Text(&'static str),
    /// The same, but left out for an unmatched path.
    Route(&'static str),
    /// It is an integer under its own name.
    Status,
    /// It is split into `server.address` and `server.port`.
    Server,
}

/// The translation for one family. A label with no rule is a string under its own name.
#[derive(Clone, Debug, Default)]
pub(super) struct Attributes {
    /// By the label's exposed name.
    rules: Vec<(Arc<str>, Rule)>,
    /// The attributes that a series gets unless a label gives them.
    defaults: Vec<KeyValue>,
}

impl Attributes {
    pub(super) fn new(family: &Family, convention: &Convention, labels: &Labels) -> Self {
        let named: &[(&str, Rule)] = match convention.topic {
            Topic::HttpServer => &[
                ("method", Rule::Text("http.request.method")),
                ("route", Rule::Route("http.route")),
            ],
            Topic::HttpClient => &[
                ("method", Rule::Text("http.request.method")),
                ("route", Rule::Route("url.template")),
            ],
            Topic::ModelServer => {
                &[("model", Rule::Text("gen_ai.request.model")), ("provider", Rule::Text(PROVIDER))]
            }
            Topic::ModelClient => {
                &[("model", Rule::Text("gen_ai.request.model")), ("client", Rule::Text(PROVIDER))]
            }
        };
        let mut rules = Vec::from_iter(named.iter().map(|(name, rule)| (Arc::from(*name), *rule)));
        for (label, rule) in [(LabelId::SENT_STATUS, Rule::Status), (LabelId::SERVER, Rule::Server)]
        {
            if family.labels.has(label) {
                rules.push((Arc::clone(&labels[label].exposed), rule));
            }
        }

        let mut defaults = Vec::new();
        if matches!(convention.topic, Topic::ModelServer | Topic::ModelClient) {
            // The conventions require these two.
            defaults.extend([KeyValue::new(OPERATION, OTHER), KeyValue::new(PROVIDER, OTHER)]);
        }
        defaults
            .extend(convention.token_type().map(|name| KeyValue::new("gen_ai.token.type", name)));
        Self { rules, defaults }
    }

    /// The attributes of the series with these labels.
    pub(super) fn of(&self, labels: &[Pair]) -> Vec<KeyValue> {
        let mut attributes = Vec::new();
        for (name, value) in labels.iter().cloned() {
            match self.rules.iter().find(|(label, _)| *label == name).map(|(_, rule)| *rule) {
                None => attributes.push(KeyValue::new(name, value)),
                // The app has given the conventions' name to a label of its own.
                Some(Rule::Text(key) | Rule::Route(key))
                    if labels.iter().any(|(other, _)| **other == *key) =>
                {
                    attributes.push(KeyValue::new(name, value));
                }
                Some(Rule::Route(_)) if *value == *UNMATCHED => {}
                Some(Rule::Text(key) | Rule::Route(key)) => {
                    attributes.push(KeyValue::new(key, value))
                }
                // A status that was folded to `_OTHER` has no number, and is left out.
                Some(Rule::Status) => {
                    attributes
                        .extend(value.parse::<i64>().ok().map(|code| KeyValue::new(name, code)));
                }
                Some(Rule::Server) => {
                    let (host, port) = value.rsplit_once(':').unwrap_or((&value, ""));
                    attributes.push(KeyValue::new(name, host.to_owned()));
                    attributes.extend(
                        port.parse::<i64>().ok().map(|port| KeyValue::new("server.port", port)),
                    );
                }
            }
        }
        for default in &self.defaults {
            if !attributes.iter().any(|attribute| attribute.key == default.key) {
                attributes.push(default.clone());
            }
        }
        attributes
    }
}
