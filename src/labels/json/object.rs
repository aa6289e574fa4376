//! The body's own object, whose keys are the only ones that count.

use super::{
    super::Fold,
    fields::{Fields, Value},
    input::{Input, Stop, is_delimiter},
    nested::Nested,
    scalar::Scalar,
    string::{Discard, Quoted, Sink},
    text::Text,
};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// This many bytes of a byte order mark have been read, and nothing else.
    Start(usize),
    BeforeObject,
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
    /// The body is malformed, or has given every field.
    Stopped,
}

#[derive(Debug)]
pub(super) struct Object {
    state: State,
    /// Whether a field wants the value of the last key.
    wanted: bool,
    text: Text,
    nested: Nested,
    max_value_bytes: usize,
}

impl Object {
    pub(super) fn new(max_value_bytes: usize) -> Self {
        Self {
            state: State::Start(0),
            wanted: false,
            text: Text::default(),
            nested: Nested::new(),
            max_value_bytes,
        }
    }

    /// Whether the body so far is one object and nothing else.
    pub(super) fn is_whole(&self) -> bool {
        self.state == State::Closed
    }

    /// Whether the body so far ends in a value that is a number already, but may go on.
    pub(super) fn ends_in_number(&self) -> bool {
        matches!(self.state, State::Scalar(scalar) if scalar.ends_in_digit())
    }

    pub(super) fn read(&mut self, piece: &[u8], fields: &mut Fields) {
        let mut input = Input::new(piece);
        loop {
            match self.step(&mut input, fields) {
                Ok(next) => self.state = next,
                Err(Stop::Starved) => return,
                Err(Stop::Malformed) => return self.state = State::Stopped,
            }
        }
    }

    fn step(&mut self, input: &mut Input<'_>, fields: &mut Fields) -> Result<State, Stop> {
        Ok(match &mut self.state {
            State::Start(seen) => match BYTE_ORDER_MARK.get(*seen) {
                Some(&byte) if byte == input.peek()? => {
                    input.take(1);
                    State::Start(*seen + 1)
                }
                Some(_) if *seen > 0 => return Err(Stop::Malformed),
                _ => State::BeforeObject,
            },
            State::BeforeObject => {
                input.expect(b'{')?;
                State::Opened
            }
            State::Opened => match input.peek_token()? {
                b'}' => State::AfterValue,
                _ => State::BeforeKey,
            },
            State::BeforeKey => {
                input.expect(b'"')?;
                self.text.restart(fields.longest_name());
                State::Key(Quoted::Plain)
            }
            State::Key(key) => {
                key.read(input, &mut self.text)?;
                self.wanted = self.text.get().is_ok_and(|key| fields.select(key));
                State::BeforeColon
            }
            State::BeforeColon => {
                input.expect(b':')?;
                self.text.restart(self.max_value_bytes);
                State::BeforeValue
            }
            State::BeforeValue => match input.peek_token()? {
                b'"' => {
                    input.take(1);
                    State::String(Quoted::Plain)
                }
                b'[' | b'{' => State::Nested,
                _ => State::Scalar(Scalar::Start),
            },
            State::String(string) => {
                if self.wanted {
                    string.read(input, &mut self.text)?;
                } else {
                    string.read(input, &mut Discard)?;
                }
                self.deliver(Value::String(self.text.get()), fields)
            }
            State::Scalar(scalar) => {
                let before = input.rest();
                let result = scalar.skip(input);
                self.text.plain(&before[..before.len() - input.rest().len()]);
                result?;
                let value = if scalar.is_null() {
                    Value::Null
                } else if scalar.ends_in_digit() && !input.peek().is_ok_and(is_delimiter) {
                    // `0x1f` does not say 0, nor `1.2.3` 1.2.
                    Value::Scalar(Err(Fold::Unreadable))
                } else {
                    Value::Scalar(self.text.get())
                };
                self.deliver(value, fields)
            }
            State::Nested => {
                self.nested.skip(input)?;
                self.deliver(Value::Nested, fields)
            }
            State::AfterValue => match input.next_token()? {
                b',' => State::BeforeKey,
                b'}' => State::Closed,
                _ => return Err(Stop::Malformed),
            },
            State::Closed => {
                input.peek_token()?;
                return Err(Stop::Malformed);
            }
            State::Stopped => return Err(Stop::Starved),
        })
    }

    fn deliver(&self, value: Value<'_>, fields: &mut Fields) -> State {
        if self.wanted {
            fields.fill(value, self.max_value_bytes);
            if fields.all_found() {
                return State::Stopped;
            }
        }
        State::AfterValue
    }
}
