//! Skipping an array or object, with all that it holds.
//!
//! To check the grammar, one must remember of each open level whether it is an array or an object.
//! Memory for that is kept only for the outer levels. Further in, brackets are counted and strings
//! are skipped, which finds the end of any valid value but lets some invalid ones pass.

use super::{
    input::{Halt, Input},
    scalar::Scalar,
    string::{Discard, Quoted},
};

/// The levels whose grammar is checked. serde_json reads no more than these.
const CHECKED_LEVELS: usize = 128;

#[derive(Clone, Copy, Debug)]
enum NestedState {
    /// After an opening bracket.
    Opened,
    BeforeKey,
    Key(Quoted),
    BeforeColon,
    BeforeValue,
    String(Quoted),
    Scalar(Scalar),
    AfterValue,
    /// In a value that lies below the checked levels.
    Deep(DeepValue),
}

#[derive(Debug)]
pub(super) struct Nested {
    state: NestedState,
    depth: usize,
    /// The bracket that closes each open level.
    closers: [u8; CHECKED_LEVELS],
}

impl Nested {
    pub(super) fn new() -> Self {
        Self { state: NestedState::BeforeValue, depth: 0, closers: [0; CHECKED_LEVELS] }
    }

    /// Forgets a value that was left unfinished.
    #[cfg(feature = "llm")]
    pub(super) fn restart(&mut self) {
        self.state = NestedState::BeforeValue;
        self.depth = 0;
    }

    /// Reads from an opening bracket, which must be next, to the one that closes it, and is then
    /// ready for another.
    pub(super) fn skip(&mut self, input: &mut Input<'_>) -> Result<(), Halt> {
        self.finish_token(input)?;
        // A copy stays in registers.
        let mut copy = *input;
        let result = self.run(&mut copy);
        *input = copy;
        result
    }

    /// Reads the rest of a token that the last piece cut, so that `run` only meets fresh ones.
    fn finish_token(&mut self, input: &mut Input<'_>) -> Result<(), Halt> {
        self.state = match &mut self.state {
            NestedState::Key(key) => {
                key.read(input, &mut Discard).map(|()| NestedState::BeforeColon)?
            }
            NestedState::String(text) => {
                text.read(input, &mut Discard).map(|()| NestedState::AfterValue)?
            }
            NestedState::Scalar(scalar) => scalar.skip(input).map(|()| NestedState::AfterValue)?,
            NestedState::Deep(deep) => deep.skip(input).map(|()| NestedState::AfterValue)?,
            between => *between,
        };
        Ok(())
    }

    // The steps are in the order of the grammar, so most fall through to the one that follows.
    fn run(&mut self, input: &mut Input<'_>) -> Result<(), Halt> {
        loop {
            if let NestedState::BeforeKey = self.state {
                input.expect(b'"')?;
                self.string(input, NestedState::Key)?;
                self.state = NestedState::BeforeColon;
            }
            if let NestedState::BeforeColon = self.state {
                input.expect(b':')?;
                self.state = NestedState::BeforeValue;
            }
            if let NestedState::BeforeValue = self.state {
                match input.peek_token()? {
                    b'[' | b'{' if self.depth == CHECKED_LEVELS => self.deep_value(input)?,
                    b'[' => self.open(input, b']'),
                    b'{' => self.open(input, b'}'),
                    b'"' => {
                        input.take(1);
                        self.string(input, NestedState::String)?;
                    }
                    // Booleans come in masks as large as tensors, so they get a shortcut.
                    b't' if input.rest().starts_with(b"true") => _ = input.take(4),
                    b'f' if input.rest().starts_with(b"false") => _ = input.take(5),
                    _ => self.scalars(input)?,
                }
            }
            if let NestedState::Opened = self.state
                && input.peek_token()? != self.closer()
            {
                self.state = self.before_item();
                continue;
            }
            self.state = NestedState::AfterValue;
            loop {
                match input.next_token()? {
                    b',' => break,
                    bracket if bracket == self.closer() => self.depth -= 1,
                    _ => return Err(Halt::Malformed),
                }
                if self.depth == 0 {
                    self.state = NestedState::BeforeValue;
                    return Ok(());
                }
            }
            self.state = self.before_item();
        }
    }

    /// Skips a key or a string value. `cut` makes the state to resume from.
    #[inline]
    fn string(
        &mut self,
        input: &mut Input<'_>,
        cut: fn(Quoted) -> NestedState,
    ) -> Result<(), Halt> {
        let mut string = Quoted::Plain;
        let result = string.read(input, &mut Discard);
        if result.is_err() {
            self.state = cut(string);
        }
        result
    }

    /// Skips a scalar and, in an array, the numbers that follow it.
    fn scalars(&mut self, input: &mut Input<'_>) -> Result<(), Halt> {
        let in_array = self.closer() == b']';
        loop {
            let mut scalar = Scalar::Start;
            if let Err(stop) = scalar.skip(input) {
                self.state = NestedState::Scalar(scalar);
                return Err(stop);
            }
            match input.rest() {
                [b',', b'-'..=b'9', ..] if in_array => input.take(1),
                [b',', b' ', b'-'..=b'9', ..] if in_array => input.take(2),
                _ => return Ok(()),
            };
        }
    }

    fn deep_value(&mut self, input: &mut Input<'_>) -> Result<(), Halt> {
        let mut deep = DeepValue::default();
        deep.skip(input).inspect_err(|_| self.state = NestedState::Deep(deep))
    }

    fn open(&mut self, input: &mut Input<'_>, closer: u8) {
        input.take(1);
        self.closers[self.depth] = closer;
        self.depth += 1;
        self.state = NestedState::Opened;
    }

    fn closer(&self) -> u8 {
        self.closers[self.depth - 1]
    }

    fn before_item(&self) -> NestedState {
        if self.closer() == b'}' { NestedState::BeforeKey } else { NestedState::BeforeValue }
    }
}

/// How far an array or object of any depth has been skipped.
#[derive(Clone, Copy, Debug, Default)]
struct DeepValue {
    open_brackets: u64,
    /// The string that is being skipped, whose brackets do not count.
    string: Option<Quoted>,
}

impl DeepValue {
    /// Reads from an opening bracket to the one that balances it.
    fn skip(&mut self, input: &mut Input<'_>) -> Result<(), Halt> {
        loop {
            if let Some(string) = &mut self.string {
                string.read(input, &mut Discard)?;
                self.string = None;
            }
            match input.next()? {
                b'"' => self.string = Some(Quoted::Plain),
                b'[' | b'{' => self.open_brackets += 1,
                b']' | b'}' if self.open_brackets == 1 => return Ok(()),
                b']' | b'}' => self.open_brackets -= 1,
                _ => {}
            }
        }
    }
}
