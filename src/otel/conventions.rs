//! The metrics that version 1.42 of the semantic conventions defines, and the family behind each.

use super::model_durations;
use crate::{
    names,
    schema::{LabelId, LabelMask},
};

/// The part of the conventions that a metric belongs to, which decides its attributes' names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Topic {
    HttpServer,
    HttpClient,
    ModelServer,
    ModelClient,
}

/// What the conventions say of one of the layer's families.
#[derive(Debug)]
pub(super) struct Convention {
    /// The family's name, from [`names`].
    pub(super) family: &'static str,
    pub(super) name: &'static str,
    pub(super) description: &'static str,
    pub(super) unit: &'static str,
    /// `None` where the conventions advise no buckets.
    pub(super) bounds: Option<&'static [f64]>,
    pub(super) topic: Topic,
    /// The labels that the family gains.
    pub(super) labels: LabelMask,
}

impl Convention {
    /// The convention for the family of this name, if there is one.
    pub(super) fn of(family: &str) -> Option<&'static Self> {
        CONVENTIONS.iter().find(|convention| convention.family == family)
    }

    /// The value of `gen_ai.token.type`, for the two families that share the instrument of tokens.
    pub(super) fn token_type(&self) -> Option<&'static str> {
        match self.family {
            names::CLIENT_INPUT_TOKENS => Some("input"),
            names::CLIENT_OUTPUT_TOKENS => Some("output"),
            _ => None,
        }
    }
}

const HTTP_SECONDS: &[f64] =
    &[0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0];
const MODEL_SECONDS: &[f64] =
    &[0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92];
const FIRST_TOKEN_SECONDS: &[f64] =
    &[0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0];
const PER_TOKEN_SECONDS: &[f64] =
    &[0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0, 2.5];
#[rustfmt::skip]
const TOKENS: &[f64] = &[
    1.0, 4.0, 16.0, 64.0, 256.0, 1_024.0, 4_096.0, 16_384.0, 65_536.0, 262_144.0, 1_048_576.0,
    4_194_304.0, 16_777_216.0, 67_108_864.0,
];

const OF_SERVED: LabelMask =
    LabelMask::of(&[LabelId::SCHEME, LabelId::VERSION, LabelId::SENT_STATUS, LabelId::ERROR_TYPE]);
/// The SDK hashes each attribute of each sample, so these do without the version, which the
/// conventions only recommend.
const OF_SIZES: LabelMask =
    LabelMask::of(&[LabelId::SCHEME, LabelId::SENT_STATUS, LabelId::ERROR_TYPE]);
const OF_CALL: LabelMask =
    LabelMask::of(&[LabelId::SERVER, LabelId::VERSION, LabelId::SENT_STATUS, LabelId::ERROR_TYPE]);
const OF_MODEL_CALL: LabelMask = LabelMask::of(&[LabelId::SERVER, LabelId::OPERATION]);

const INPUT_TOKENS: Convention = Convention {
    family: names::CLIENT_INPUT_TOKENS,
    name: "gen_ai.client.token.usage",
    description: "Number of input and output tokens used.",
    unit: "{token}",
    bounds: Some(TOKENS),
    topic: Topic::ModelClient,
    labels: OF_MODEL_CALL,
};

const CONVENTIONS: &[Convention] = &[
    Convention {
        family: names::DURATION,
        name: "http.server.request.duration",
        description: "Duration of HTTP server requests.",
        unit: "s",
        bounds: Some(HTTP_SECONDS),
        topic: Topic::HttpServer,
        labels: OF_SERVED,
    },
    Convention {
        family: names::IN_FLIGHT,
        name: "http.server.active_requests",
        description: "Number of active HTTP server requests.",
        unit: "{request}",
        bounds: None,
        topic: Topic::HttpServer,
        labels: LabelMask::of(&[LabelId::SCHEME]),
    },
    Convention {
        family: names::REQUEST_SIZE,
        name: "http.server.request.body.size",
        description: "Size of HTTP server request bodies.",
        unit: "By",
        bounds: None,
        topic: Topic::HttpServer,
        labels: OF_SIZES,
    },
    Convention {
        family: names::RESPONSE_SIZE,
        name: "http.server.response.body.size",
        description: "Size of HTTP server response bodies.",
        unit: "By",
        bounds: None,
        topic: Topic::HttpServer,
        labels: OF_SIZES,
    },
    Convention {
        family: names::CLIENT_DURATION,
        name: "http.client.request.duration",
        description: "Duration of HTTP client requests.",
        unit: "s",
        bounds: Some(HTTP_SECONDS),
        topic: Topic::HttpClient,
        labels: OF_CALL,
    },
    Convention {
        family: names::CLIENT_IN_FLIGHT,
        name: "http.client.active_requests",
        description: "Number of active HTTP requests.",
        unit: "{request}",
        bounds: None,
        topic: Topic::HttpClient,
        labels: LabelMask::of(&[LabelId::SERVER]),
    },
    Convention {
        family: model_durations::SERVED,
        name: "gen_ai.server.request.duration",
        description: "Generative AI server request duration such as time-to-last byte or last \
                      output token.",
        unit: "s",
        bounds: Some(MODEL_SECONDS),
        topic: Topic::ModelServer,
        labels: LabelMask::of(&[LabelId::OPERATION, LabelId::ERROR_TYPE]),
    },
    Convention {
        family: names::FIRST_TOKEN,
        name: "gen_ai.server.time_to_first_token",
        description: "Time to generate first token for successful responses.",
        unit: "s",
        bounds: Some(FIRST_TOKEN_SECONDS),
        topic: Topic::ModelServer,
        labels: LabelMask::of(&[LabelId::OPERATION]),
    },
    Convention {
        family: names::TIME_PER_TOKEN,
        name: "gen_ai.server.time_per_output_token",
        description: "Time per output token generated after the first token for successful \
                      responses.",
        unit: "s",
        bounds: Some(PER_TOKEN_SECONDS),
        topic: Topic::ModelServer,
        labels: LabelMask::of(&[LabelId::OPERATION]),
    },
    Convention {
        family: model_durations::OUTBOUND,
        name: "gen_ai.client.operation.duration",
        description: "GenAI operation duration.",
        unit: "s",
        bounds: Some(MODEL_SECONDS),
        topic: Topic::ModelClient,
        labels: LabelMask::of(&[LabelId::SERVER, LabelId::OPERATION, LabelId::ERROR_TYPE]),
    },
    Convention {
        family: names::CLIENT_FIRST_TOKEN,
        name: "gen_ai.client.operation.time_to_first_chunk",
        description: "Time to receive the first chunk.",
        unit: "s",
        bounds: Some(MODEL_SECONDS),
        topic: Topic::ModelClient,
        labels: OF_MODEL_CALL,
    },
    INPUT_TOKENS,
    Convention { family: names::CLIENT_OUTPUT_TOKENS, ..INPUT_TOKENS },
];
