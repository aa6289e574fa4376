//! Label values from the top-level fields of a request's JSON body.

use std::sync::Arc;

use super::{FoldReason, RawValue};
use crate::wire::{
    Piece,
    json::{BadText, JsonValue, ObjectParser, Visitor, is_whitespace},
};

/// Finds fields in a body as it passes. Of two equal keys the last counts, as it does for the
/// backend, so the scanner reads on to the end of the object.
#[derive(Debug)]
pub(crate) struct Scanner {
    fields: Fields,
    object: ObjectParser,
    /// Whether something other than whitespace follows the object.
    has_trailer: bool,
    /// How many more bytes may be read.
    room: usize,
}

impl Scanner {
    /// Reads at most `max_bytes` of the body, and keeps values of up to `max_value_bytes`.
    pub(crate) fn new(max_bytes: usize, max_value_bytes: usize) -> Self {
        Self {
            fields: Fields::default(),
            object: ObjectParser::new(max_value_bytes),
            has_trailer: false,
            room: max_bytes,
        }
    }

    /// Asks for a field, before the first piece, and returns its index. The same name may be
    /// wanted twice.
    ///
    /// With `scalars`, a boolean or number is a value too, as it is written (`true`, `1.10`);
    /// without, it is [`FoldReason::Invalid`].
    pub(crate) fn want(&mut self, name: Arc<str>, scalars: bool) -> usize {
        let Fields(fields) = &mut self.fields;
        fields.push(Field { name, scalars, search: Search::Missing, value: RawValue::default() });
        fields.len() - 1
    }

    /// Reads the next piece of the body.
    pub(crate) fn feed(&mut self, piece: &Piece<'_>) {
        // What follows a gap means nothing.
        if !piece.read(|chunk| self.read(chunk)) {
            self.room = 0;
        }
    }

    /// What the body has said so far: `None` if the field is null, empty or absent from a whole
    /// object, and [`FoldReason::Unreadable`] while it is not found and the body is not a whole
    /// object.
    pub(crate) fn value(&self, field: usize) -> Option<Result<&str, FoldReason>> {
        let field = &self.fields.0[field];
        match field.search {
            Search::Found => Some(field.value.get()).filter(|value| *value != Ok("")),
            Search::Missing if self.object.has_closed() && !self.has_trailer => None,
            // More digits would not make it a string.
            Search::Reading if !field.scalars && self.object.ends_in_number() => {
                Some(Err(FoldReason::Invalid))
            }
            Search::Missing | Search::Reading => Some(Err(FoldReason::Unreadable)),
        }
    }

    fn read(&mut self, bytes: &[u8]) {
        let allowed = &bytes[..bytes.len().min(self.room)];
        self.room -= allowed.len();
        let after_object = self.object.read(allowed, &mut self.fields);
        self.has_trailer |= !after_object.iter().copied().all(is_whitespace);
    }
}

/// The wanted fields, and the values found for them.
#[derive(Debug, Default)]
struct Fields(Vec<Field>);

#[derive(Debug)]
struct Field {
    name: Arc<str>,
    /// Whether a boolean or number is a value too.
    scalars: bool,
    search: Search,
    value: RawValue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Search {
    Missing,
    /// The field's key was the last one read.
    Reading,
    Found,
}

impl Visitor for Fields {
    fn longest_key(&self) -> usize {
        self.0.iter().map(|field| field.name.len()).max().unwrap_or(0)
    }

    fn select(&mut self, key: &[u8]) -> bool {
        let mut is_wanted = false;
        for field in &mut self.0 {
            if field.name.as_bytes() == key {
                field.search = Search::Reading;
                is_wanted = true;
            }
        }
        is_wanted
    }

    fn visit(&mut self, value: JsonValue<'_>) {
        for field in &mut self.0 {
            if field.search == Search::Reading {
                field.set(value);
            }
        }
    }
}

impl Field {
    fn set(&mut self, value: JsonValue<'_>) {
        let text = match value {
            JsonValue::String(text) => text.map_err(fold_reason),
            JsonValue::Scalar(text) if self.scalars => text.map_err(fold_reason),
            JsonValue::Null => Ok(""),
            JsonValue::Scalar(_) | JsonValue::Nested => Err(FoldReason::Invalid),
        };
        match text {
            // The parser has checked the length.
            Ok(text) => self.value.set(text, usize::MAX),
            Err(reason) => self.value.refuse(reason),
        }
        self.search = Search::Found;
    }
}

fn fold_reason(fault: BadText) -> FoldReason {
    match fault {
        BadText::TooLong => FoldReason::TooLong,
        BadText::Garbled => FoldReason::Unreadable,
    }
}

#[cfg(test)]
mod tests {
    use std::io::IoSlice;

    use bytes::Buf;

    use super::*;

    const UNREADABLE: Option<Result<&str, FoldReason>> = Some(Err(FoldReason::Unreadable));
    const INVALID: Option<Result<&str, FoldReason>> = Some(Err(FoldReason::Invalid));

    /// Wants `m` as a string at index 0, and as a scalar too at index 1.
    fn scanner() -> Scanner {
        let mut scanner = Scanner::new(usize::MAX, 8);
        assert_eq!([false, true].map(|scalars| scanner.want("m".into(), scalars)), [0, 1]);
        scanner
    }

    #[test]
    fn a_scalar_is_a_value_only_where_it_is_asked_for() {
        for (json, as_string, as_scalar) in [
            (r#"{"m":true"#, INVALID, Some(Ok("true"))),
            (r#"{"m": 1.10 }"#, INVALID, Some(Ok("1.10"))),
            (r#"{"m":-Inf}"#, INVALID, Some(Ok("-Inf"))),
            (r#"{"m":123456789}"#, INVALID, Some(Err(FoldReason::TooLong))),
            (r#"{"m":12"#, INVALID, UNREADABLE),
            (r#"{"m":0x1f}"#, INVALID, UNREADABLE),
            (r#"{"m":12."#, UNREADABLE, UNREADABLE),
            (r#"{"m":[1]}"#, INVALID, INVALID),
            (r#"{"m":null"#, None, None),
        ] {
            let mut scanner = scanner();
            scanner.feed(&Piece::of(&json.as_bytes()));
            assert_eq!([scanner.value(0), scanner.value(1)], [as_string, as_scalar], "{json}");
        }
    }

    /// Has a chunk for each byte, and shows at most `shown` of them.
    struct Scattered<'a> {
        bytes: &'a [u8],
        shown: usize,
    }

    impl Buf for Scattered<'_> {
        fn remaining(&self) -> usize {
            self.bytes.len()
        }

        fn chunk(&self) -> &[u8] {
            &self.bytes[..self.bytes.len().min(1)]
        }

        fn advance(&mut self, count: usize) {
            self.bytes = &self.bytes[count..];
        }

        fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
            let pairs = slices.iter_mut().zip(self.bytes.chunks(1)).take(self.shown);
            pairs.map(|(slice, chunk)| *slice = IoSlice::new(chunk)).count()
        }
    }

    #[test]
    fn a_piece_may_have_any_number_of_chunks() {
        let json = format!(r#"{{"a":"{}","m":"x"}}"#, "a".repeat(500));
        let mut scanner = scanner();
        scanner.feed(&Piece::of(&Scattered { bytes: json.as_bytes(), shown: usize::MAX }));
        assert_eq!(scanner.value(0), Some(Ok("x")));
    }

    #[test]
    fn nothing_is_read_after_bytes_that_a_piece_hides() {
        let mut scanner = scanner();
        scanner.feed(&Piece::of(&Scattered { bytes: br#"{"m":"abc"#, shown: 7 }));
        scanner.feed(&Piece::of(&&br#""}"#[..]));
        assert_eq!(scanner.value(0), UNREADABLE);
    }
}
