//! Reading one object, and showing a [`Visitor`] the parts that it asks for.

use super::{
    super::FoldReason,
    input::{Input, Stop, is_delimiter},
    nested::Nested,
    scalar::Scalar,
    string::{Discard, Quoted, Sink},
    text::Text,
    visitor::{JsonValue, Visitor},
};

pub(crate) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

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
    /// Something other than whitespace follows the object.
    Overrun,
    /// The object is malformed, or the visitor has seen enough.
    Stopped,
}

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

    /// Whether the body so far is one object and nothing else.
    pub(crate) fn is_whole(&self) -> bool {
        self.state == ParserState::Closed
    }

    /// Whether the object has ended, whatever follows it.
    #[cfg(feature = "llm")]
    pub(crate) fn has_closed(&self) -> bool {
        matches!(self.state, ParserState::Closed | ParserState::Overrun)
    }

    /// Whether the body so far ends in a value that is a number already, but may go on.
    pub(super) fn ends_in_number(&self) -> bool {
        matches!(self.state, ParserState::Scalar(scalar) if scalar.ends_in_digit())
    }

    pub(crate) fn read(&mut self, piece: &[u8], visitor: &mut impl Visitor) {
        let mut input = Input::new(piece);
        loop {
            match self.step(&mut input, visitor) {
                Ok(next) => self.state = next,
                Err(Stop::Starved) => return,
                Err(Stop::Malformed) => return self.state = ParserState::Stopped,
            }
        }
    }

    fn step(
        &mut self,
        input: &mut Input<'_>,
        visitor: &mut impl Visitor,
    ) -> Result<ParserState, Stop> {
        Ok(match &mut self.state {
            ParserState::Start(seen) => match BYTE_ORDER_MARK.get(*seen) {
                Some(&byte) if byte == input.peek()? => {
                    input.take(1);
                    ParserState::Start(*seen + 1)
                }
                Some(_) if *seen > 0 => return Err(Stop::Malformed),
                _ => ParserState::BeforeObject,
            },
            ParserState::BeforeObject => {
                input.expect(b'{')?;
                ParserState::Opened
            }
            ParserState::Opened => match input.peek_token()? {
                bracket if bracket == self.closer() => ParserState::AfterValue,
                _ => self.before_item(),
            },
            ParserState::BeforeKey => {
                input.expect(b'"')?;
                self.text.restart(visitor.longest_key());
                ParserState::Key(Quoted::Plain)
            }
            ParserState::Key(key) => {
                key.read(input, &mut self.text)?;
                self.wanted = self.text.get().is_ok_and(|key| visitor.select(key));
                ParserState::BeforeColon
            }
            ParserState::BeforeColon => {
                input.expect(b':')?;
                self.text.restart(self.max_value_bytes);
                ParserState::BeforeValue
            }
            ParserState::BeforeValue => match input.peek_token()? {
                b'"' => {
                    input.take(1);
                    ParserState::String(Quoted::Plain)
                }
                bracket @ (b'[' | b'{') if self.wanted && visitor.enter() => {
                    input.take(1);
                    self.entered.push(if bracket == b'[' { b']' } else { b'}' });
                    ParserState::Opened
                }
                b'[' | b'{' => ParserState::Nested,
                _ => ParserState::Scalar(Scalar::Start),
            },
            ParserState::String(string) if !self.wanted => {
                string.read(input, &mut Discard)?;
                ParserState::AfterValue
            }
            ParserState::Scalar(scalar) if !self.wanted => {
                scalar.skip(input)?;
                ParserState::AfterValue
            }
            ParserState::String(string) => {
                string.read(input, &mut self.text)?;
                self.deliver(JsonValue::String(self.text.get()), visitor)
            }
            ParserState::Scalar(scalar) => {
                let before = input.rest();
                let result = scalar.skip(input);
                self.text.plain(&before[..before.len() - input.rest().len()]);
                result?;
                let value = if scalar.is_null() {
                    JsonValue::Null
                } else if scalar.ends_in_digit() && !input.peek().is_ok_and(is_delimiter) {
                    // `0x1f` does not say 0, nor `1.2.3` 1.2.
                    JsonValue::Scalar(Err(FoldReason::Unreadable))
                } else {
                    JsonValue::Scalar(self.text.get())
                };
                self.deliver(value, visitor)
            }
            ParserState::Nested => {
                self.nested.skip(input)?;
                self.deliver(JsonValue::Nested, visitor)
            }
            ParserState::AfterValue => match input.next_token()? {
                b',' => self.before_item(),
                other if other != self.closer() => return Err(Stop::Malformed),
                _ if self.entered.pop().is_none() => ParserState::Closed,
                _ => {
                    visitor.leave();
                    ParserState::AfterValue
                }
            },
            ParserState::Closed => {
                input.peek_token()?;
                ParserState::Overrun
            }
            ParserState::Overrun | ParserState::Stopped => return Err(Stop::Starved),
        })
    }

    fn deliver(&self, value: JsonValue<'_>, visitor: &mut impl Visitor) -> ParserState {
        if self.wanted && visitor.visit(value).is_break() {
            ParserState::Stopped
        } else {
            ParserState::AfterValue
        }
    }

    fn closer(&self) -> u8 {
        self.entered.last().copied().unwrap_or(b'}')
    }

    /// Gets ready for the next member of an object, or the next item of an array.
    fn before_item(&mut self) -> ParserState {
        if self.closer() == b'}' {
            return ParserState::BeforeKey;
        }
        self.wanted = true;
        self.text.restart(self.max_value_bytes);
        ParserState::BeforeValue
    }
}
