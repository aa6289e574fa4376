//! Tokens: those that a handler marks, and those in a model's answer.

#[cfg(feature = "llm")]
mod answer;
mod count;
mod families;
mod observer;
mod usage;

pub(super) use self::observer::Tokens;
pub use self::usage::Usage;
use self::{count::TokenSource, families::TokenFamilies};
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
    count > 0 && schema.accepts(&schema[schema.ids::<TokenFamilies>().output], count as f64)
}

pub(crate) fn mark_tokens(request: &mut Served<'_>, count: u64) {
    let tokens = request.observers.find_or_add(|| Tokens::new(request.record.schema().ids()));
    tokens.count.add_output(&mut request.record, TokenSource::Handler, count);
}

pub(crate) fn mark_first_token(request: &mut Served<'_>) {
    let tokens = request.observers.find_or_add(|| Tokens::new(request.record.schema().ids()));
    tokens.count.mark_first(&mut request.record);
}
