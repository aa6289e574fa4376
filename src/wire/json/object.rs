//! Reading one object, and showing a [`Visitor`] the parts that it asks for.

use super::{
    BadText, JsonValue, Visitor,
    input::{Halt, Input, is_delimiter},
    nested::Nested,
    scalar::Scalar,
    string::{Discard, Quoted, Sink, take_unescaped},
    text::Text,
};

pub(crate) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Stands for a key that was too long to keep, or not Unicode. It equals no name.
const UNKNOWN_KEY: &[u8] = &[0xff];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ParserState {
    /// This many bytes of a byte order mark have been read, and nothing else.
    Start(usize),
    BeforeObject,
    /// After the opening bracket of the outermost object, or of a value that the visitor entered.
    Opened,
    BeforeKey,
    Key(Quoted),
    BeforeColon,
    BeforeValue,
    String(Quoted),
    Scalar(Scalar),
    Nested,
    AfterValue,
    Closed,
    Malformed,
}

/// Reads one JSON object, from any number of pieces.
#[derive(Debug)]
pub(crate) struct ObjectParser {
    state: ParserState,
    /// Whether the visitor wants the value that is being read.
    wanted: bool,
    /// The bracket that closes each value which the visitor has entered.
    entered: Vec<u8>,
    text: Text,
    nested: Nested,
    max_value_bytes: usize,
}

impl ObjectParser {
    /// The visitor is shown strings and scalars of up to `max_value_bytes`.
    pub(crate) fn new(max_value_bytes: usize) -> Self {
        Self {
            state: ParserState::Start(0),
            wanted: false,
            entered: Vec::new(),
            text: Text::default(),
            nested: Nested::new(),
            max_value_bytes,
        }
    }

    /// Gets ready for another object, and keeps the buffers.
    #[cfg(feature = "llm")]
    pub(crate) fn restart(&mut self) {
        self.state = ParserState::BeforeObject;
        self.entered.clear();
        self.nested.restart();
    }

    /// Whether the object has been read to its closing brace.
    pub(crate) fn has_closed(&self) -> bool {
        self.state == ParserState::Closed
    }

    /// Whether the bytes so far cannot be the start of an object.
    #[cfg(feature = "llm")]
    pub(crate) fn is_malformed(&self) -> bool {
        self.state == ParserState::Malformed
    }

    /// Whether the body so far ends in a value that is a number already, but may go on.
    pub(crate) fn ends_in_number(&self) -> bool {
        matches!(self.state, ParserState::Scalar(scalar) if scalar.ends_in_digit())
    }

    /// Reads more of the object, and returns the bytes of `piece` that follow its end. Once the
    /// object is found to be malformed, all bytes are ignored.
    pub(crate) fn read<'a>(&mut self, piece: &'a [u8], visitor: &mut impl Visitor) -> &'a [u8] {
        let mut input = Input::new(piece);
        if self.run(&mut input, visitor) == Err(Halt::Malformed) {
            self.state = ParserState::Malformed;
        }
        if self.has_closed() { input.rest() } else { &[] }
    }

    // The steps are in the order of the grammar, so most fall through to the one that follows.
    fn run(&mut self, input: &mut Input<'_>, visitor: &mut impl Visitor) -> Result<(), Halt> {
        self.resume(input, visitor)?;
        loop {
            if let ParserState::BeforeKey = self.state {
                input.expect(b'"')?;
                self.key(input, visitor)?;
            }
            if let ParserState::BeforeColon = self.state {
                input.expect(b':')?;
                self.state = ParserState::BeforeValue;
            }
            if let ParserState::BeforeValue = self.state {
                self.value(input, visitor)?;
            }
            match self.state {
                ParserState::Opened if input.peek_token()? != self.closer() => self.next_item(),
                ParserState::Opened | ParserState::AfterValue => match input.next_token()? {
                    b',' => self.next_item(),
                    bracket if bracket == self.closer() => self.close(visitor),
                    _ => return Err(Halt::Malformed),
                },
                _ => return Ok(()),
            }
        }
    }

    /// Reads the start of the body, or the rest of a key or value that the last piece cut.
    fn resume(&mut self, input: &mut Input<'_>, visitor: &mut impl Visitor) -> Result<(), Halt> {
        while let ParserState::Start(seen) = self.state {
            self.state = match BYTE_ORDER_MARK.get(seen) {
                Some(&byte) if byte == input.peek()? => {
                    input.take(1);
                    ParserState::Start(seen + 1)
                }
                Some(_) if seen > 0 => return Err(Halt::Malformed),
                _ => ParserState::BeforeObject,
            };
        }
        match self.state {
            ParserState::BeforeObject => {
                input.expect(b'{')?;
                self.state = ParserState::Opened;
                Ok(())
            }
            ParserState::Key(key) => self.decode_key(key, input, visitor),
            ParserState::String(string) => self.string(string, input, visitor),
            ParserState::Scalar(scalar) => self.scalar(scalar, input, visitor),
            ParserState::Nested => self.skip_nested(input, visitor),
            _ => Ok(()),
        }
    }

    /// Reads a key from just after its opening quote. Most need no decoding, and are not copied.
    fn key(&mut self, input: &mut Input<'_>, visitor: &mut impl Visitor) -> Result<(), Halt> {
        let Some(key) = take_unescaped(input) else {
            self.text.restart(visitor.longest_key());
            return self.decode_key(Quoted::Plain, input, visitor);
        };
        self.wanted = visitor.select(key);
        self.state = ParserState::BeforeColon;
        Ok(())
    }

    fn decode_key(
        &mut self,
        mut key: Quoted,
        input: &mut Input<'_>,
        visitor: &mut impl Visitor,
    ) -> Result<(), Halt> {
        if let Err(stop) = key.read(input, &mut self.text) {
            self.state = ParserState::Key(key);
            return Err(stop);
        }
        self.wanted = visitor.select(self.text.get().map_or(UNKNOWN_KEY, str::as_bytes));
        self.state = ParserState::BeforeColon;
        Ok(())
    }

    /// Reads a value, or only its opening bracket if the visitor enters it.
    fn value(&mut self, input: &mut Input<'_>, visitor: &mut impl Visitor) -> Result<(), Halt> {
        if self.wanted {
            self.text.restart(self.max_value_bytes);
        }
        match input.peek_token()? {
            b'"' => {
                input.take(1);
                self.string(Quoted::Plain, input, visitor)
            }
            bracket @ (b'[' | b'{') if self.wanted && visitor.enter() => {
                input.take(1);
                self.entered.push(if bracket == b'[' { b']' } else { b'}' });
                self.state = ParserState::Opened;
                Ok(())
            }
            b'[' | b'{' => self.skip_nested(input, visitor),
            _ => self.scalar(Scalar::Start, input, visitor),
        }
    }

    fn string(
        &mut self,
        mut string: Quoted,
        input: &mut Input<'_>,
        visitor: &mut impl Visitor,
    ) -> Result<(), Halt> {
        let result = if self.wanted {
            string.read(input, &mut self.text)
        } else {
            string.read(input, &mut Discard)
        };
        if result.is_err() {
            self.state = ParserState::String(string);
            return result;
        }
        if self.wanted {
            visitor.visit(JsonValue::String(self.text.get()));
        }
        self.state = ParserState::AfterValue;
        Ok(())
    }

    fn scalar(
        &mut self,
        mut scalar: Scalar,
        input: &mut Input<'_>,
        visitor: &mut impl Visitor,
    ) -> Result<(), Halt> {
        let before = input.rest();
        let result = scalar.skip(input);
        if self.wanted && !scalar.is_null() {
            self.text.plain(&before[..before.len() - input.rest().len()]);
        }
        if result.is_err() {
            self.state = ParserState::Scalar(scalar);
            return result;
        }
        if self.wanted {
            visitor.visit(if scalar.is_null() {
                JsonValue::Null
            } else if scalar.ends_in_digit() && !input.peek().is_ok_and(is_delimiter) {
                // `0x1f` does not say 0, nor `1.2.3` 1.2.
                JsonValue::Scalar(Err(BadText::Garbled))
            } else {
                JsonValue::Scalar(self.text.get())
            });
        }
        self.state = ParserState::AfterValue;
        Ok(())
    }

    fn skip_nested(
        &mut self,
        input: &mut Input<'_>,
        visitor: &mut impl Visitor,
    ) -> Result<(), Halt> {
        self.state = ParserState::Nested;
        self.nested.skip(input)?;
        if self.wanted {
            visitor.visit(JsonValue::Nested);
        }
        self.state = ParserState::AfterValue;
        Ok(())
    }

    /// Gets ready for the next member of an object, or the next item of an array.
    fn next_item(&mut self) {
        let in_array = self.closer() == b']';
        self.wanted = in_array;
        self.state = if in_array { ParserState::BeforeValue } else { ParserState::BeforeKey };
    }

    fn close(&mut self, visitor: &mut impl Visitor) {
        self.state = if self.entered.pop().is_some() {
            visitor.leave();
            ParserState::AfterValue
        } else {
            ParserState::Closed
        };
    }

    fn closer(&self) -> u8 {
        self.entered.last().copied().unwrap_or(b'}')
    }
}
