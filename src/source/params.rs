//! Path parameters as axum's router found them, which is what the handler's `Path` sees.

use std::{
    cell::Cell,
    fmt, mem,
    pin::pin,
    task::{Context, Poll, Waker},
};

use axum::extract::{
    FromRequestParts, Path, path::ErrorKind::InvalidUtf8InPathParam,
    rejection::PathRejection::FailedToDeserializePathParams,
};
use http::request::Parts;
use serde_core::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, Visitor};

use super::NOT_UTF_8;

/// A byte that UTF-8 never holds.
const END: u8 = 0xff;

thread_local! {
    /// The last one's buffer. `Path` has no way to hand one to what it deserializes.
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// Each name and each value, followed by [`END`]. `RawPathParams` would cost an allocation.
pub(crate) struct Params(Vec<u8>);

impl Params {
    pub(crate) fn of(parts: &mut Parts) -> Self {
        let extraction = pin!(Path::from_request_parts(parts, &()));
        match extraction.poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(Ok(Path(params))) => params,
            Poll::Ready(Err(FailedToDeserializePathParams(error))) => match error.kind() {
                InvalidUtf8InPathParam { key } => Self([key.as_bytes(), NOT_UTF_8, b""].join(&END)),
                _ => Self::default(),
            },
            _ => Self::default(),
        }
    }

    /// Of two parameters with this name, the inner router's.
    pub(crate) fn get(&self, name: &str) -> Option<&[u8]> {
        let mut texts = self.0.strip_suffix(&[END])?.rsplit(|byte| *byte == END);
        let mut pairs = std::iter::from_fn(|| texts.next().zip(texts.next()));
        pairs.find(|(_, key)| *key == name.as_bytes()).map(|(value, _)| value)
    }
}

impl Default for Params {
    fn default() -> Self {
        Self(SPARE.try_with(Cell::take).unwrap_or_default())
    }
}

impl Drop for Params {
    fn drop(&mut self) {
        self.0.clear();
        let _ = SPARE.try_with(|spare| spare.set(mem::take(&mut self.0)));
    }
}

impl<'de> Deserialize<'de> for Params {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut params = Self::default();
        deserializer.deserialize_map(&mut params)?;
        Ok(params)
    }
}

impl<'de> DeserializeSeed<'de> for &mut Params {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl<'de> Visitor<'de> for &mut Params {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("path parameters")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while map.next_key_seed(&mut *self)?.is_some() {
            map.next_value_seed(&mut *self)?;
        }
        Ok(())
    }

    #[inline]
    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        self.0.extend_from_slice(text.as_bytes());
        self.0.push(END);
        Ok(())
    }
}
