//! How the labels of a family's series become attributes.

use std::sync::Arc;

use opentelemetry::{KeyValue, Value};

use super::{
    conventions::{Convention, Topic},
    grpc,
    models::MODEL_IS_ANSWERS,
};
use crate::{
    request::Side,
    schema::{Family, GrpcStatus, LabelId, Labels, OTHER, Pair, Reason, UNMATCHED},
    source::is_method_path,
};

const ERROR_TYPE: &str = "error.type";
const OPERATION: &str = "gen_ai.operation.name";
const PROVIDER: &str = "gen_ai.provider.name";
const REQUEST_MODEL: &str = "gen_ai.request.model";
const SCHEME: &str = "url.scheme";

/// The labels that the conventions' metrics gain, by the names of their attributes.
pub(super) const ADDED_LABELS: [(LabelId, &str); 6] = [
    (LabelId::SCHEME, SCHEME),
    (LabelId::VERSION, "network.protocol.version"),
    (LabelId::SENT_STATUS, "http.response.status_code"),
    (LabelId::ERROR_TYPE, ERROR_TYPE),
    (LabelId::OPERATION, OPERATION),
    (LabelId::SERVER, "server.address"),
];

/// What becomes of a label that the conventions define.
#[derive(Clone, Copy, Debug)]
enum Mapping {
    /// It is a string under this key.
    Text(&'static str),
    /// The same, but left out for an unmatched path.
    Route(&'static str),
    /// It is an integer under its own name.
    Status,
    /// It is split into `server.address` and `server.port`.
    Server,
    /// It is `rpc.method`, which has no leading slash.
    GrpcMethod,
    /// It is `rpc.status_code`, and `error.type` too if it is an error of this side's.
    GrpcCode(Side),
    /// It is `error.type`, for a gRPC call that failed though its code does not say so.
    GrpcError,
    /// It is the request's model, or the response's if the operation says so.
    Model,
    /// It is a string under its own name, without what it says of the model.
    Operation,
}

/// The translation for one family. A label with no rule is a string under its own name.
#[derive(Clone, Debug, Default)]
pub(super) struct Attributes {
    /// By the label's exposed name.
    rules: Vec<(Arc<str>, Mapping)>,
    /// The attributes that a series gets unless a label gives them.
    defaults: Vec<KeyValue>,
}

impl Attributes {
    pub(super) fn new(family: &Family, convention: &Convention, labels: &Labels) -> Self {
        let method = ("method", Mapping::Text("http.request.method"));
        // These give way to `rename_label`, after which no label has their name.
        let named: &[(&str, Mapping)] = match convention.topic {
            Topic::Http(Side::Served) => &[method, ("route", Mapping::Route("http.route"))],
            Topic::Http(Side::Outbound) => &[method, ("route", Mapping::Route("url.template"))],
            Topic::Grpc(_) => &[("route", Mapping::GrpcMethod), (ERROR_TYPE, Mapping::GrpcError)],
            Topic::Model(Side::Served) => {
                &[("model", Mapping::Text(REQUEST_MODEL)), ("provider", Mapping::Text(PROVIDER))]
            }
            Topic::Model(Side::Outbound) => {
                &[("model", Mapping::Model), ("client", Mapping::Text(PROVIDER))]
            }
        };
        let mut rules = Vec::from_iter(named.iter().map(|(name, rule)| (Arc::from(*name), *rule)));
        let mut always = vec![
            (LabelId::SENT_STATUS, Mapping::Status),
            (LabelId::SERVER, Mapping::Server),
            (LabelId::OPERATION, Mapping::Operation),
        ];
        let mut defaults = Vec::from_iter(convention.constants.iter().copied());
        match convention.topic {
            // A set that loses its method to the budget loses this too, which is required.
            Topic::Http(Side::Served) => defaults.push((SCHEME, OTHER)),
            Topic::Http(Side::Outbound) => {}
            Topic::Grpc(side) => always.push((LabelId::GRPC_CODE, Mapping::GrpcCode(side))),
            // The conventions require these two.
            Topic::Model(_) => defaults.extend([(OPERATION, OTHER), (PROVIDER, OTHER)]),
        }
        for (label, rule) in always.into_iter().filter(|(label, _)| family.labels.has(*label)) {
            rules.push((Arc::clone(&labels[label].exposed), rule));
        }
        let defaults = defaults.into_iter().map(|(key, value)| KeyValue::new(key, value));
        Self { rules, defaults: defaults.collect() }
    }

    /// The attributes of the series with these labels.
    pub(super) fn of(&self, labels: &[Pair]) -> Vec<KeyValue> {
        let mut attributes = Vec::<KeyValue>::new();
        let translated = labels.iter().flat_map(|label| self.translate(label, labels));
        for attribute in translated.chain(self.defaults.iter().cloned()) {
            if !attributes.iter().any(|earlier| earlier.key == attribute.key) {
                attributes.push(attribute);
            }
        }
        attributes
    }

    /// The attributes of one of a series's `labels`.
    fn translate(&self, (name, value): &Pair, labels: &[Pair]) -> Vec<KeyValue> {
        let value_of = |key: &str| labels.iter().find(|(name, _)| **name == *key);
        // The SDK reads a text for each sample, so all series share one copy that stays in the cache.
        let text = || Value::from(Arc::clone(value));
        let as_it_is = || vec![KeyValue::new(name.clone(), text())];
        // The app may have given the conventions' name to a label of its own.
        let under = |key: &'static str, text: Value| match value_of(key) {
            Some(_) => as_it_is(),
            None => vec![KeyValue::new(key, text)],
        };
        let Some((_, rule)) = self.rules.iter().find(|(label, _)| label == name) else {
            return as_it_is();
        };
        match *rule {
            Mapping::Route(key) if **value == *UNMATCHED && value_of(key).is_none() => Vec::new(),
            Mapping::Text(key) | Mapping::Route(key) => under(key, text()),
            // A status that was folded to `_OTHER` has no number, and is left out.
            Mapping::Status => {
                Vec::from_iter(value.parse::<i64>().map(|code| KeyValue::new(name.clone(), code)))
            }
            Mapping::Server => {
                let (host, port) = value.rsplit_once(':').unwrap_or((value, ""));
                let port = port.parse::<i64>().map(|port| KeyValue::new("server.port", port));
                [KeyValue::new(name.clone(), host.to_owned())].into_iter().chain(port).collect()
            }
            Mapping::GrpcMethod if is_method_path(value) => {
                under("rpc.method", value[1..].to_owned().into())
            }
            Mapping::GrpcMethod => under("rpc.method", OTHER.into()),
            Mapping::GrpcCode(side) => {
                let code = GrpcStatus::from_name(value);
                let mut attributes = under("rpc.status_code", code.canonical_name().into());
                if grpc::is_error(side, code) {
                    attributes.push(KeyValue::new(ERROR_TYPE, code.canonical_name()));
                }
                attributes
            }
            Mapping::GrpcError if [Reason::Error.as_str(), OTHER].contains(&&**value) => as_it_is(),
            Mapping::GrpcError => Vec::new(),
            Mapping::Model => match value_of(OPERATION) {
                Some((_, operation)) if operation.ends_with(MODEL_IS_ANSWERS) => {
                    under("gen_ai.response.model", text())
                }
                _ => under(REQUEST_MODEL, text()),
            },
            Mapping::Operation => match value.trim_end_matches(MODEL_IS_ANSWERS) {
                "" => Vec::new(),
                operation => vec![KeyValue::new(OPERATION, operation.to_owned())],
            },
        }
    }
}
