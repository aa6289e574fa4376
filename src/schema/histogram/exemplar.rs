//! The traces that a histogram's buckets point to.

use http::{HeaderMap, HeaderName};

use crate::util::clock::Seconds;

static TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");

/// A trace id, inline so that no request allocates for it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TraceId {
    bytes: [u8; Self::MAX_BYTES],
    length: u8,
}

impl TraceId {
    const MAX_BYTES: usize = 64;

    /// `None` unless `text` is short, visible ASCII that needs no escaping.
    pub(crate) fn new(text: &str) -> Option<Self> {
        let is_plain = |byte: u8| byte.is_ascii_graphic() && byte != b'"' && byte != b'\\';
        ((1..=Self::MAX_BYTES).contains(&text.len()) && text.bytes().all(is_plain))
            .then(|| Self::copy(text.as_bytes()))
    }

    /// The id in a W3C `traceparent` header, if the header is valid and the trace is sampled.
    pub(crate) fn from_headers(headers: &HeaderMap) -> Option<Self> {
        let header = headers.get(&TRACEPARENT)?.as_bytes();
        let (fields, rest) = header.split_first_chunk::<55>()?;
        let version = &fields[..2];
        let id = &fields[3..35];
        let parent = &fields[36..52];
        let flags = &fields[53..];
        // All 52 bytes between the three dashes must be hex digits. They are counted, because the
        // compiler can do that for many bytes at once.
        let is_digit = |byte: &u8| byte.is_ascii_digit() | (b'a'..=b'f').contains(byte);
        let digits: u8 = fields.iter().map(|byte| u8::from(is_digit(byte))).sum();
        let is_valid = [fields[2], fields[35], fields[52]] == [b'-'; 3]
            && digits == 52
            && version != b"ff"
            && id != [b'0'; 32]
            && parent != [b'0'; 16]
            // Only a later version may add fields.
            && (rest.is_empty() || version != b"00" && rest[0] == b'-');
        let is_sampled = char::from(flags[1]).to_digit(16).is_some_and(|digit| digit & 1 == 1);
        (is_valid && is_sampled).then(|| Self::copy(id))
    }

    fn copy(ascii: &[u8]) -> Self {
        let mut bytes = [0; Self::MAX_BYTES];
        bytes[..ascii.len()].copy_from_slice(ascii);
        Self { bytes, length: ascii.len() as u8 }
    }

    pub(crate) fn as_str(&self) -> &str {
        str::from_utf8(&self.bytes[..self.length.into()]).unwrap_or_default()
    }
}

/// One sample of a bucket, with the trace of the request that it came from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Exemplar {
    pub(super) bucket: usize,
    pub(crate) trace_id: TraceId,
    pub(crate) value: f64,
    /// When the sample was taken. It is a reading of the crate's clock, until the store collects it
    /// and makes it Unix time.
    pub(crate) time: Seconds,
}

/// The latest exemplar of each bucket that has had one.
#[derive(Clone, Debug, Default)]
pub(crate) struct LatestExemplars(Vec<Exemplar>);

impl LatestExemplars {
    pub(super) fn offer(&mut self, exemplar: Exemplar) {
        match self.0.iter_mut().find(|kept| kept.bucket == exemplar.bucket) {
            Some(kept) if kept.time > exemplar.time => {}
            Some(kept) => *kept = exemplar,
            None => self.0.push(exemplar),
        }
    }

    pub(super) fn take_from(&mut self, other: &mut Self, offset: Seconds) {
        for exemplar in other.0.drain(..) {
            self.offer(Exemplar { time: exemplar.time + offset, ..exemplar });
        }
    }

    pub(super) fn get(&self, bucket: usize) -> Option<&Exemplar> {
        self.0.iter().find(|kept| kept.bucket == bucket)
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.0.capacity() * size_of::<Exemplar>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "4bf92f3577b34da6a3ce929d0e0e4736";

    fn read(header: &str) -> Option<String> {
        let header = header.replace("ID", ID).replace("SPAN", "00f067aa0ba902b7");
        let headers = HeaderMap::from_iter([(TRACEPARENT.clone(), header.parse().unwrap())]);
        TraceId::from_headers(&headers).map(|id| id.as_str().to_owned())
    }

    #[test]
    fn only_a_valid_sampled_traceparent_gives_an_id() {
        for header in ["00-ID-SPAN-01", "00-ID-SPAN-03", "00-ID-SPAN-fb", "01-ID-SPAN-01-more"] {
            assert_eq!(read(header).as_deref(), Some(ID), "{header}");
        }
        for header in [
            "",
            "00-ID-SPAN-00",
            "00-ID-SPAN-0a",
            "00-ID-SPAN-1",
            "00-ID-SPAN-01-more",
            "01-ID-SPAN-01more",
            "ff-ID-SPAN-01",
            "00_ID-SPAN-01",
            "00-ID-0000000000000000-01",
            "00-00000000000000000000000000000000-SPAN-01",
            "00-4BF92F3577B34DA6A3CE929D0E0E4736-SPAN-01",
            "00-\"bf92f3577b34da6a3ce929d0e0e4736-SPAN-01",
        ] {
            assert_eq!(read(header), None, "{header}");
        }
    }
}
