//! Numbers and bare words.
//!
//! Beyond JSON, `NaN`, `Inf` and `Infinity` are numbers, with or without a minus, as RapidJSON
//! reads them. No number is converted, so none is too large.

use super::input::{Halt, Input, is_delimiter, repeated};

/// How far a number or word has been read. A state is named after what came last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scalar {
    Start,
    Sign,
    Zero,
    Integer,
    Point,
    Fraction,
    E,
    ExponentSign,
    Exponent,
    Word { word: Word, matched: u8 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Word {
    True,
    False,
    Null,
    NaN,
    Infinity,
}

impl Scalar {
    /// Reads to the end of the scalar. A number ends only when the byte after it is seen.
    // A state leads only to those below it, so one pass reads a whole number. Inlined, it
    // saves a tenth of the instructions on an array of floats.
    #[inline(always)]
    pub(super) fn skip(&mut self, input: &mut Input<'_>) -> Result<(), Halt> {
        if *self == Self::Start && input.peek()? == b'-' {
            self.step(input, Self::Sign);
        }
        if let Self::Start | Self::Sign = self {
            match input.peek()? {
                b'0' => self.step(input, Self::Zero),
                b'1'..=b'9' => self.step(input, Self::Integer),
                first => {
                    let word = Word::starting_with(first, *self == Self::Sign)?;
                    self.step(input, Self::Word { word, matched: 1 });
                }
            }
        }
        if let Self::Word { word, matched } = self {
            return word.skip(matched, input);
        }
        if *self == Self::Integer {
            while input.peek()?.is_ascii_digit() {
                input.take(1);
            }
        }
        if let Self::Zero | Self::Integer = self {
            match input.peek()? {
                b'.' => self.step(input, Self::Point),
                b'e' | b'E' => self.step(input, Self::E),
                b'0'..=b'9' => return Err(Halt::Malformed),
                _ => return Ok(()),
            }
        }
        if *self == Self::Point {
            self.first_digit(input, Self::Fraction)?;
        }
        if *self == Self::Fraction {
            match skip_digits(input)? {
                b'e' | b'E' => self.step(input, Self::E),
                _ => return Ok(()),
            }
        }
        if *self == Self::E && matches!(input.peek()?, b'+' | b'-') {
            self.step(input, Self::ExponentSign);
        }
        if let Self::E | Self::ExponentSign = self {
            self.first_digit(input, Self::Exponent)?;
        }
        skip_digits(input).map(drop)
    }

    /// Whether what has been read is a number that more digits could extend.
    pub(super) fn ends_in_digit(self) -> bool {
        matches!(self, Self::Zero | Self::Integer | Self::Fraction | Self::Exponent)
    }

    pub(super) fn is_null(self) -> bool {
        matches!(self, Self::Word { word: Word::Null, .. })
    }

    fn step(&mut self, input: &mut Input<'_>, next: Self) {
        input.take(1);
        *self = next;
    }

    fn first_digit(&mut self, input: &mut Input<'_>, next: Self) -> Result<(), Halt> {
        if !input.peek()?.is_ascii_digit() {
            return Err(Halt::Malformed);
        }
        self.step(input, next);
        Ok(())
    }
}

/// Skips digits eight at a time, and shows the byte after them.
#[inline]
fn skip_digits(input: &mut Input<'_>) -> Result<u8, Halt> {
    while let Some(bytes) = input.rest().first_chunk() {
        // A digit becomes 0 to 9, and stays below 0x80 when 0x76 is added. Only a byte that is no
        // digit can carry into the next, so the lowest mark is always true.
        let values = u64::from_le_bytes(*bytes) ^ repeated(b'0');
        let others = (values | values.wrapping_add(repeated(0x76))) & repeated(0x80);
        if others != 0 {
            input.take(others.trailing_zeros() as usize / 8);
            return input.peek();
        }
        input.take(8);
    }
    while input.peek()?.is_ascii_digit() {
        input.take(1);
    }
    input.peek()
}

impl Word {
    fn starting_with(first: u8, signed: bool) -> Result<Self, Halt> {
        match (first, signed) {
            (b't', false) => Ok(Self::True),
            (b'f', false) => Ok(Self::False),
            (b'n', false) => Ok(Self::Null),
            (b'N', _) => Ok(Self::NaN),
            (b'I', _) => Ok(Self::Infinity),
            _ => Err(Halt::Malformed),
        }
    }

    fn spelling(self) -> &'static [u8] {
        match self {
            Self::True => b"true",
            Self::False => b"false",
            Self::Null => b"null",
            Self::NaN => b"NaN",
            Self::Infinity => b"Infinity",
        }
    }

    fn skip(self, matched: &mut u8, input: &mut Input<'_>) -> Result<(), Halt> {
        let spelling = self.spelling();
        while let Some(&expected) = spelling.get(usize::from(*matched)) {
            let byte = input.peek()?;
            if byte != expected {
                let short_form = spelling[..usize::from(*matched)] == *b"Inf" && is_delimiter(byte);
                return if short_form { Ok(()) } else { Err(Halt::Malformed) };
            }
            input.take(1);
            *matched += 1;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_of_digits_ends_at_any_other_byte_in_any_position() {
        for byte in (0..=u8::MAX).filter(|byte| !byte.is_ascii_digit()) {
            for at in 0..20 {
                let mut bytes = *b"01234567899876543210";
                bytes[at] = byte;
                let mut input = Input::new(&bytes);
                assert_eq!(skip_digits(&mut input), Ok(byte));
                assert_eq!(input.rest(), &bytes[at..]);
            }
        }
    }
}
