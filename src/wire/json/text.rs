//! A key or value, decoded as it arrives and kept only up to a limit.

use super::{BadText, string::Sink};

#[derive(Debug, Default)]
pub(super) struct Text {
    kept: String,
    max_bytes: usize,
    too_long: bool,
    not_unicode: bool,
    /// The first bytes of a character that the end of a piece cut.
    cut: [u8; 4],
    cut_len: usize,
    /// An escape that must be followed by the other half of its pair.
    high_surrogate: Option<u16>,
}

impl Text {
    pub(super) fn restart(&mut self, max_bytes: usize) {
        let mut kept = std::mem::take(&mut self.kept);
        kept.clear();
        *self = Self { kept, max_bytes, ..Self::default() };
    }

    /// The text, once all of it has arrived. What is not Unicode is garbled at any length.
    pub(super) fn get(&self) -> Result<&str, BadText> {
        if self.not_unicode || self.cut_len > 0 || self.high_surrogate.is_some() {
            Err(BadText::Garbled)
        } else if self.too_long {
            Err(BadText::TooLong)
        } else {
            Ok(&self.kept)
        }
    }

    fn keep(&mut self, text: &str) {
        self.too_long |= text.len() > self.max_bytes - self.kept.len();
        if !self.too_long {
            self.kept.push_str(text);
        }
    }

    /// Keeps the whole characters of `bytes`, and sets aside one that is cut short.
    fn decode(&mut self, bytes: &[u8]) {
        match str::from_utf8(bytes) {
            Ok(text) => self.keep(text),
            Err(error) if error.error_len().is_some() => self.not_unicode = true,
            Err(error) => {
                let (whole, cut) = bytes.split_at(error.valid_up_to());
                self.decode(whole);
                self.cut[..cut.len()].copy_from_slice(cut);
                self.cut_len = cut.len();
            }
        }
    }
}

impl Sink for Text {
    fn plain(&mut self, mut bytes: &[u8]) {
        self.not_unicode |= self.high_surrogate.is_some() && !bytes.is_empty();
        while self.cut_len > 0 {
            let Some(&byte) = bytes.split_off_first() else { return };
            let mut character = self.cut;
            let len = std::mem::take(&mut self.cut_len);
            character[len] = byte;
            self.decode(&character[..=len]);
        }
        self.decode(bytes);
    }

    fn escaped(&mut self, unit: u16) {
        self.not_unicode |= self.cut_len > 0;
        let high = self.high_surrogate.take();
        if high.is_none() && (0xd800..0xdc00).contains(&unit) {
            self.high_surrogate = Some(unit);
        } else if let Some(Ok(character)) =
            char::decode_utf16(high.into_iter().chain([unit])).next()
        {
            self.keep(character.encode_utf8(&mut [0; 4]));
        } else {
            self.not_unicode = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(max_bytes: usize, bytes: &[u8], piece_len: usize) -> Text {
        let mut text = Text::default();
        text.restart(max_bytes);
        for piece in bytes.chunks(piece_len) {
            text.plain(piece);
        }
        text
    }

    #[test]
    fn a_character_may_be_cut_anywhere() {
        for piece_len in 1..=10 {
            assert_eq!(text(10, "aé你🙂".as_bytes(), piece_len).get(), Ok("aé你🙂"));
            assert_eq!(text(10, b"a\xf0\x9f\x99a", piece_len).get(), Err(BadText::Garbled));
        }
    }

    #[test]
    fn nothing_may_come_between_the_parts_of_a_character() {
        let mut split_bytes = text(10, b"\xc3", 1);
        split_bytes.escaped(b'a'.into());
        split_bytes.plain(b"\xa9");
        assert_eq!(split_bytes.get(), Err(BadText::Garbled));

        for (between, expected) in [("", Ok("🙂")), ("a", Err(BadText::Garbled))] {
            let mut pair = text(10, b"", 1);
            pair.escaped(0xd83d);
            pair.plain(between.as_bytes());
            pair.escaped(0xde42);
            assert_eq!(pair.get(), expected);
        }
    }

    #[test]
    fn an_overlong_text_is_checked_but_not_kept() {
        let mut text = text(8, "é".repeat(10_000).as_bytes(), 3);
        assert_eq!(text.get(), Err(BadText::TooLong));
        assert!(text.kept.capacity() <= 16, "{}", text.kept.capacity());
        text.plain(b"\xff");
        assert_eq!(text.get(), Err(BadText::Garbled));
    }
}
