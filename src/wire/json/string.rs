//! The syntax of a string: its escapes, and where it ends.
//!
//! Whether the content is Unicode is left to the [`Sink`], so a string that nobody wants may hold
//! lone surrogates and bytes that are not UTF-8.

use super::input::{Halt, Input, repeated};

/// How many bytes of a long string are tested at once.
const BLOCK: usize = 64;

/// Receives the content of a string.
pub(super) trait Sink {
    /// Bytes that stand for themselves. They may start or end within a character.
    fn plain(&mut self, bytes: &[u8]);
    /// The UTF-16 code unit that an escape stands for.
    fn escaped(&mut self, unit: u16);
}

pub(super) struct Discard;

impl Sink for Discard {
    fn plain(&mut self, _: &[u8]) {}
    fn escaped(&mut self, _: u16) {}
}

/// How far a string has been read, from just after its opening quote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Quoted {
    Plain,
    Backslash,
    Hex { digits: u8, unit: u16 },
}

impl Quoted {
    /// Reads up to and including the closing quote.
    // Inlined, it saves a sixth of the instructions on small objects.
    #[inline(always)]
    pub(super) fn read(&mut self, input: &mut Input<'_>, sink: &mut impl Sink) -> Result<(), Halt> {
        loop {
            if *self == Self::Plain {
                if input.peek()? != b'\\' {
                    sink.plain(input.take(plain_len(input.rest())));
                }
                match input.next()? {
                    b'"' => return Ok(()),
                    b'\\' => *self = Self::Backslash,
                    _ => return Err(Halt::Malformed),
                }
            }
            if *self == Self::Backslash {
                match input.next()? {
                    b'u' => match input.rest().first_chunk::<4>() {
                        Some(digits) => {
                            sink.escaped(
                                digits.iter().try_fold(0, |unit, &byte| push_hex(unit, byte))?,
                            );
                            input.take(4);
                        }
                        None => *self = Self::Hex { digits: 0, unit: 0 },
                    },
                    letter => sink.escaped(unescape(letter)?.into()),
                }
            }
            if let Self::Hex { digits, unit } = self {
                while *digits < 4 {
                    *unit = push_hex(*unit, input.next()?)?;
                    *digits += 1;
                }
                sink.escaped(*unit);
            }
            *self = Self::Plain;
        }
    }
}

/// Takes a string's content and closing quote, if all of it is here and it has no escape.
#[inline]
pub(super) fn take_unescaped<'a>(input: &mut Input<'a>) -> Option<&'a [u8]> {
    let len = find_special(input.rest()).filter(|&len| input.rest()[len] == b'"')?;
    Some(&input.take(len + 1)[..len])
}

fn unescape(letter: u8) -> Result<u8, Halt> {
    match letter {
        b'"' | b'\\' | b'/' => Ok(letter),
        b'b' => Ok(0x08),
        b'f' => Ok(0x0c),
        b'n' => Ok(b'\n'),
        b'r' => Ok(b'\r'),
        b't' => Ok(b'\t'),
        _ => Err(Halt::Malformed),
    }
}

fn push_hex(unit: u16, byte: u8) -> Result<u16, Halt> {
    // A table, because a branch between digits and letters cannot be predicted.
    static VALUES: [Option<u8>; 256] = {
        let mut values = [None; 256];
        let mut value = 0;
        while value < 16 {
            let digit = b"0123456789abcdef"[value as usize];
            values[digit as usize] = Some(value);
            values[digit.to_ascii_uppercase() as usize] = Some(value);
            value += 1;
        }
        values
    };
    VALUES[usize::from(byte)].map(|value| unit << 4 | u16::from(value)).ok_or(Halt::Malformed)
}

/// The number of bytes before the first quote, backslash or control character.
#[inline]
fn plain_len(bytes: &[u8]) -> usize {
    // Prose has an escape every few words, too often for blocks to pay.
    if let Some(head) = bytes.first_chunk::<BLOCK>()
        && let Some(len) = find_special(head)
    {
        return len;
    }
    long_plain_len(bytes)
}

fn long_plain_len(bytes: &[u8]) -> usize {
    let (blocks, _) = bytes.as_chunks::<BLOCK>();
    // Without an early exit, the test of a block compiles to vector instructions.
    let is_plain =
        |block: &&[u8; BLOCK]| !block.iter().fold(false, |any, &byte| any | is_special(byte));
    let start = BLOCK * blocks.iter().take_while(is_plain).count();
    find_special(&bytes[start..]).map_or(bytes.len(), |len| start + len)
}

fn is_special(byte: u8) -> bool {
    (byte == b'"') | (byte == b'\\') | (byte < 0x20)
}

/// The position of the first special byte, sought eight bytes at a time.
#[inline]
fn find_special(bytes: &[u8]) -> Option<usize> {
    let (words, tail) = bytes.as_chunks();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        // Flipping bit 1 turns a quote into 0x20, right above the control characters. Only a
        // special byte borrows from the next, so the lowest mark is always true.
        let quote_or_control = (word ^ repeated(0x02)).wrapping_sub(repeated(0x21));
        let backslash = (word ^ repeated(b'\\')).wrapping_sub(repeated(1));
        let marks = (quote_or_control | backslash) & !word & repeated(0x80);
        if marks != 0 {
            return Some(8 * index + marks.trailing_zeros() as usize / 8);
        }
    }
    tail.iter().position(|&byte| is_special(byte)).map(|at| 8 * words.len() + at)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_run_ends_at_a_special_byte_in_any_position() {
        for byte in 0..=u8::MAX {
            for at in 0..150 {
                let mut bytes = [b'a'; 150];
                bytes[at] = byte;
                let expected = if matches!(byte, ..b' ' | b'"' | b'\\') { at } else { 150 };
                assert_eq!(plain_len(&bytes), expected, "{byte:#x} at {at}");
            }
        }
    }
}
