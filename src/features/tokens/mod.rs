//! Tokens: those that a handler marks, and those in a model's answer, served or outbound.

#[cfg(feature = "llm")]
mod answer;
mod families;
mod live;
mod observer;
mod tally;

#[cfg(feature = "llm")]
pub(super) use self::answer::ModelCalls;
use self::families::TokenFamilies;
pub(super) use self::{observer::Tokens, tally::Tally};
use crate::{
    request::{Served, Setup},
    schema::Schema,
};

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
