//! What a request's tokens came to.

use crate::{finish_reason::FinishReason, usage::Usage};

/// What a request that has ended adds to the counters, and what else its answer said.
#[derive(Debug, Default)]
pub(crate) struct Tally {
    pub(crate) usage: Option<Usage>,
    pub(crate) is_usage_final: bool,
    pub(crate) finish_reason: Option<FinishReason>,
    pub(crate) model: Option<String>,
}
