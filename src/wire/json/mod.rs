//! A parser for JSON that passes by in pieces.
//!
//! [`ObjectParser`] reads one object and shows a [`Visitor`] the parts that it asks for. Each byte
//! is read once and nothing is copied but the wanted values: every reader here can stop at any byte
//! and go on with the next piece.
//!
//! The syntax is JSON's, with what common backends also accept: a byte order mark, `NaN` and the
//! infinities, and strings that are not Unicode. A value that is only skipped may be of any depth.

mod input;
mod nested;
mod object;
mod scalar;
mod string;
mod text;

#[cfg(feature = "llm")]
pub(crate) use self::object::BYTE_ORDER_MARK;
pub(crate) use self::{input::is_whitespace, object::ObjectParser};

/// Why the text of a wanted value cannot be shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BadText {
    /// It has more bytes than the parser was told to keep.
    TooLong,
    /// It is a string that is not Unicode, or a number that runs on into something else.
    Garbled,
}

/// A wanted value.
#[derive(Clone, Copy)]
pub(crate) enum JsonValue<'a> {
    String(Result<&'a str, BadText>),
    /// A boolean or number, as it is written.
    Scalar(Result<&'a str, BadText>),
    Null,
    /// An array or object that was not entered.
    Nested,
}

/// Is offered the keys of the outermost object, and of each object that it enters. What it does not
/// want is skipped.
pub(crate) trait Visitor {
    /// The length of the longest key that it may want. A longer one may be offered garbled.
    fn longest_key(&self) -> usize;

    /// Returns whether the value after `key` is wanted.
    fn select(&mut self, key: &[u8]) -> bool;

    /// A wanted array or object begins. Returns whether to look inside; every item of an array is
    /// then wanted. The parser keeps a byte for each level, so the visitor must bound the depth.
    fn enter(&mut self) -> bool {
        false
    }

    /// The array or object that was entered last has ended.
    fn leave(&mut self) {}

    /// Receives a wanted value.
    fn visit(&mut self, value: JsonValue<'_>);
}
