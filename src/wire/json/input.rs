//! A position in one piece of the body.

/// Why a reader stopped before the end of what it reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Halt {
    /// The piece is used up. The reader goes on with the next.
    Starved,
    Malformed,
}

#[derive(Clone, Copy)]
pub(super) struct Input<'a> {
    rest: &'a [u8],
}

impl<'a> Input<'a> {
    pub(super) fn new(piece: &'a [u8]) -> Self {
        Self { rest: piece }
    }

    pub(super) fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub(super) fn peek(&self) -> Result<u8, Halt> {
        self.rest.first().copied().ok_or(Halt::Starved)
    }

    pub(super) fn next(&mut self) -> Result<u8, Halt> {
        self.rest.split_off_first().copied().ok_or(Halt::Starved)
    }

    /// Takes `count` bytes that the caller has already looked at.
    #[inline]
    pub(super) fn take(&mut self, count: usize) -> &'a [u8] {
        let (taken, rest) = self.rest.split_at(count);
        self.rest = rest;
        taken
    }

    /// Skips whitespace, and shows the byte after it.
    pub(super) fn peek_token(&mut self) -> Result<u8, Halt> {
        loop {
            let byte = self.peek()?;
            if !is_whitespace(byte) {
                return Ok(byte);
            }
            self.take(1);
        }
    }

    /// Skips whitespace, and takes the byte after it.
    pub(super) fn next_token(&mut self) -> Result<u8, Halt> {
        self.peek_token()?;
        self.next()
    }

    /// Skips whitespace, and takes the byte after it, which must be `token`.
    pub(super) fn expect(&mut self, token: u8) -> Result<(), Halt> {
        if self.next_token()? == token { Ok(()) } else { Err(Halt::Malformed) }
    }
}

/// Eight copies of `byte`, to test eight bytes of a piece at once.
pub(super) const fn repeated(byte: u8) -> u64 {
    u64::from_le_bytes([byte; 8])
}

/// Whether `byte` may stand between the tokens of JSON.
pub(crate) fn is_whitespace(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b'\r')
}

/// Whether `byte` may follow a value.
pub(super) fn is_delimiter(byte: u8) -> bool {
    is_whitespace(byte) || matches!(byte, b',' | b']' | b'}')
}
