//! How the user of a parser chooses the parts of an object that it is shown.

use std::ops::ControlFlow;

use super::super::FoldReason;

/// A wanted value.
#[derive(Clone, Copy)]
pub(crate) enum JsonValue<'a> {
    String(Result<&'a str, FoldReason>),
    /// A boolean or number, as it is written.
    Scalar(Result<&'a str, FoldReason>),
    Null,
    /// An array or object that was not entered.
    Nested,
}

/// Is offered the keys of the outermost object, and of each object that it enters. What it does not
/// want is checked and skipped.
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

    /// Receives a wanted value. After a `Break`, the parser reads no further.
    fn visit(&mut self, value: JsonValue<'_>) -> ControlFlow<()>;
}
