//! The metrics that the semantic conventions define, and the family behind each. Those of HTTP and
//! RPC are from version 1.45, and those of models from version 0.1 of the conventions for GenAI.

use super::{grpc, models};
use crate::{
    names,
    request::Side,
    schema::{LabelId, LabelMask},
};

/// The part of the conventions that a metric belongs to, which decides its attributes' names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Topic {
    Http(Side),
    Grpc(Side),
    Model(Side),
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
    /// The attributes that all of its series have.
    pub(super) constants: &'static [(&'static str, &'static str)],
}

impl Convention {
    /// The convention for the family of this name, if there is one.
    pub(super) fn of(family: &str) -> Option<&'static Self> {
        CONVENTIONS.iter().find(|convention| convention.family == family)
    }

    /// The convention for the instrument of this name, if there is one.
    pub(super) fn named(name: &str) -> Option<&'static Self> {
        CONVENTIONS.iter().find(|convention| convention.name == name)
    }
}

/// The unit of tokens, which come in whole numbers.
pub(super) const TOKEN: &str = "{token}";

const REQUEST_SECONDS: &[f64] =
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
const OF_MODEL_CALL: LabelMask =
    LabelMask::of(&[LabelId::SERVER, LabelId::OPERATION, LabelId::ERROR_TYPE]);
const OF_MODEL_TOKENS: LabelMask = LabelMask::of(&[LabelId::SERVER, LabelId::OPERATION]);

const GRPC: &[(&str, &str)] = &[("rpc.system.name", "grpc")];

/// One of the counters of a call's tokens. The layer does not split them into text, image and audio.
const fn usage(family: &'static str, name: &'static str, description: &'static str) -> Convention {
    Convention {
        family,
        name,
        description,
        unit: TOKEN,
        bounds: None,
        topic: Topic::Model(Side::Outbound),
        labels: OF_MODEL_TOKENS,
        constants: &[("gen_ai.token.modality", "unknown")],
    }
}

const CONVENTIONS: &[Convention] = &[
    Convention {
        family: names::DURATION,
        name: "http.server.request.duration",
        description: "Duration of HTTP server requests.",
        unit: "s",
        bounds: Some(REQUEST_SECONDS),
        topic: Topic::Http(Side::Served),
        labels: OF_SERVED,
        constants: &[],
    },
    Convention {
        family: names::IN_FLIGHT,
        name: "http.server.active_requests",
        description: "Number of active HTTP server requests.",
        unit: "{request}",
        bounds: None,
        topic: Topic::Http(Side::Served),
        labels: LabelMask::of(&[LabelId::SCHEME]),
        constants: &[],
    },
    Convention {
        family: names::REQUEST_SIZE,
        name: "http.server.request.body.size",
        description: "Size of HTTP server request bodies.",
        unit: "By",
        bounds: None,
        topic: Topic::Http(Side::Served),
        labels: OF_SIZES,
        constants: &[],
    },
    Convention {
        family: names::RESPONSE_SIZE,
        name: "http.server.response.body.size",
        description: "Size of HTTP server response bodies.",
        unit: "By",
        bounds: None,
        topic: Topic::Http(Side::Served),
        labels: OF_SIZES,
        constants: &[],
    },
    Convention {
        family: names::CLIENT_DURATION,
        name: "http.client.request.duration",
        description: "Duration of HTTP client requests.",
        unit: "s",
        bounds: Some(REQUEST_SECONDS),
        topic: Topic::Http(Side::Outbound),
        labels: OF_CALL,
        constants: &[],
    },
    Convention {
        family: names::CLIENT_IN_FLIGHT,
        name: "http.client.active_requests",
        description: "Number of active HTTP requests.",
        unit: "{request}",
        bounds: None,
        topic: Topic::Http(Side::Outbound),
        labels: LabelMask::of(&[LabelId::SERVER]),
        constants: &[],
    },
    Convention {
        family: grpc::SERVED,
        name: "rpc.server.call.duration",
        description: "Measures the duration of an incoming Remote Procedure Call (RPC).",
        unit: "s",
        bounds: Some(REQUEST_SECONDS),
        topic: Topic::Grpc(Side::Served),
        labels: LabelMask::of(&[LabelId::GRPC_CODE, LabelId::ERROR_TYPE]),
        constants: GRPC,
    },
    Convention {
        family: grpc::OUTBOUND,
        name: "rpc.client.call.duration",
        description: "Measures the duration of an outgoing Remote Procedure Call (RPC).",
        unit: "s",
        bounds: Some(REQUEST_SECONDS),
        topic: Topic::Grpc(Side::Outbound),
        labels: LabelMask::of(&[LabelId::SERVER, LabelId::GRPC_CODE, LabelId::ERROR_TYPE]),
        constants: GRPC,
    },
    Convention {
        family: models::SERVED,
        name: "gen_ai.server.request.duration",
        description: "Generative AI server request duration such as time-to-last byte or last \
                      output token.",
        unit: "s",
        bounds: Some(MODEL_SECONDS),
        topic: Topic::Model(Side::Served),
        labels: LabelMask::of(&[LabelId::OPERATION, LabelId::ERROR_TYPE]),
        constants: &[],
    },
    Convention {
        family: names::FIRST_TOKEN,
        name: "gen_ai.server.time_to_first_token",
        description: "Time to generate first token for successful responses.",
        unit: "s",
        bounds: Some(FIRST_TOKEN_SECONDS),
        topic: Topic::Model(Side::Served),
        labels: LabelMask::of(&[LabelId::OPERATION]),
        constants: &[],
    },
    Convention {
        family: names::TIME_PER_TOKEN,
        name: "gen_ai.server.time_per_output_token",
        description: "Time per output token generated after the first token for successful \
                      responses.",
        unit: "s",
        bounds: Some(PER_TOKEN_SECONDS),
        topic: Topic::Model(Side::Served),
        labels: LabelMask::of(&[LabelId::OPERATION]),
        constants: &[],
    },
    Convention {
        family: models::INFERENCE,
        name: "gen_ai.client.inference.duration",
        description: "GenAI client inference operation duration.",
        unit: "s",
        bounds: Some(MODEL_SECONDS),
        topic: Topic::Model(Side::Outbound),
        labels: OF_MODEL_CALL,
        constants: &[],
    },
    Convention {
        family: names::CLIENT_FIRST_TOKEN,
        name: "gen_ai.client.inference.time_to_first_chunk",
        description: "Time to receive the first chunk.",
        unit: "s",
        bounds: Some(MODEL_SECONDS),
        topic: Topic::Model(Side::Outbound),
        labels: OF_MODEL_TOKENS,
        constants: &[],
    },
    Convention {
        family: models::EMBEDDINGS,
        name: "gen_ai.client.embeddings.duration",
        description: "GenAI client embeddings operation duration.",
        unit: "s",
        bounds: Some(MODEL_SECONDS),
        topic: Topic::Model(Side::Outbound),
        labels: OF_MODEL_CALL,
        constants: &[],
    },
    Convention {
        family: models::EMBEDDINGS_INPUT,
        name: "gen_ai.client.embeddings.operation.input_tokens",
        description: "The number of input tokens used per embeddings operation.",
        unit: TOKEN,
        bounds: Some(TOKENS),
        topic: Topic::Model(Side::Outbound),
        labels: OF_MODEL_CALL,
        constants: &[],
    },
    usage(
        names::CLIENT_INPUT_TOKENS,
        "gen_ai.client.inference.usage.input_tokens",
        "The number of input (prompt) tokens used, including cached tokens.",
    ),
    usage(
        names::CLIENT_OUTPUT_TOKENS,
        "gen_ai.client.inference.usage.output_tokens",
        "The number of output (completion) tokens used, including reasoning tokens.",
    ),
    usage(
        names::CLIENT_CACHE_READ_TOKENS,
        "gen_ai.client.inference.usage.cache_read.input_tokens",
        "The number of input tokens served from a provider-managed cache.",
    ),
    usage(
        names::CLIENT_CACHE_WRITE_TOKENS,
        "gen_ai.client.inference.usage.cache_write.input_tokens",
        "The number of input tokens written to a provider-managed cache.",
    ),
    Convention {
        constants: &[],
        ..usage(
            names::CLIENT_REASONING_TOKENS,
            "gen_ai.client.inference.usage.reasoning.output_tokens",
            "The number of output tokens used for reasoning.",
        )
    },
];
