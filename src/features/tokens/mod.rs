//! Tokens: those that a handler marks, and those in a model's answer, served or outbound.

#[cfg(feature = "llm")]
mod answer;
#[cfg(feature = "llm")]
mod call;
mod families;
mod observer;
#[cfg(feature = "llm")]
mod pace;

#[cfg(feature = "llm")]
pub(crate) use self::call::ModelCalls;
#[cfg(all(feature = "llm", feature = "opentelemetry"))]
pub(crate) use self::call::{Counting, set_counting};
use self::families::TokenFamilies;
pub(super) use self::observer::Tokens;
use crate::{
    request::{Served, Setup},
    schema::Schema,
    wire::{FinishReason, Usage},
};

/// What a request that has ended adds to the counters, and what else its answer said.
#[derive(Debug, Default)]
pub(crate) struct TokenTotals {
    pub(crate) usage: Option<Usage>,
    pub(crate) is_usage_final: bool,
    pub(crate) finish_reason: Option<FinishReason>,
    pub(crate) model: Option<String>,
}

pub(super) fn set_up(setup: &mut Setup, llm_routes: &[String]) {
    let families = TokenFamilies::declare(setup, llm_routes);
    setup.keep_ids(families);
    #[cfg(feature = "llm")]
    if !llm_routes.is_empty() {
        setup.turn_on(observer::LlmRoutes { routes: llm_routes.to_vec(), families });
    }
}

/// Whether a handler may mark this many tokens. If there are too many, the app is told, so the
/// caller must hold no lock.
pub(crate) fn accepts(schema: &Schema, count: u64) -> bool {
    count > 0 && schema.accepts(&schema[schema.ids::<TokenFamilies>().served.output], count as f64)
}

pub(crate) fn mark_tokens(request: &mut Served<'_>, count: u64) {
    let tokens = request.observers.find_or_add(|| Tokens::new(request.record.schema().ids()));
    tokens.mark(&mut request.record, count);
}

pub(crate) fn mark_first_token(request: &mut Served<'_>) {
    let tokens = request.observers.find_or_add(|| Tokens::new(request.record.schema().ids()));
    tokens.mark_first(&mut request.record);
}
