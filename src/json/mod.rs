//! A parser for JSON that passes by in pieces.
//!
//! [`ObjectParser`] reads one object and shows a [`Visitor`] the parts that it asks for. Each byte
//! is read once and nothing is copied but the wanted values: every reader here can stop at any byte
//! and go on with the next piece.
//!
//! The syntax is JSON's, with what common backends also accept: a byte order mark, `NaN` and the
//! infinities, and strings that are not Unicode.

mod input;
mod nested;
mod object;
mod scalar;
mod string;
mod text;
mod visitor;

#[cfg(feature = "llm")]
pub(crate) use self::object::BYTE_ORDER_MARK;
pub(crate) use self::{
    input::is_whitespace,
    object::ObjectParser,
    visitor::{BadText, JsonValue, Visitor},
};
