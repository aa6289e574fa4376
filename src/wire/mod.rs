//! Readers of the bodies that pass: JSON, and the answers of models. They take bytes, and know
//! nothing of requests or metrics.

#[cfg(feature = "json")]
pub(crate) mod json;
#[cfg(feature = "llm")]
pub(crate) mod llm;
mod piece;
mod usage;

pub(crate) use self::piece::Piece;
pub use self::usage::{FinishReason, Usage};
