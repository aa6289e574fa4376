//! How the user of a parser chooses the parts of an object that it is shown.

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

    /// Receives a wanted value.
    fn visit(&mut self, value: JsonValue<'_>);
}
