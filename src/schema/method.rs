//! The values of the label `method`.

use std::sync::Mutex;

use http::Method;

use super::labels::OTHER;
use crate::{error::BuildError, util::lock};

const STANDARD: [&str; 10] =
    ["GET", "POST", "PUT", "DELETE", "PATCH", "HEAD", "OPTIONS", "CONNECT", "TRACE", "QUERY"];
const MAX_METHODS: usize = 100;

/// A standard or declared method, or `_OTHER`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct MethodLabel(u8);

impl MethodLabel {
    /// How many values the label has unless the app declares more.
    pub(crate) const COUNT: usize = STANDARD.len() + 1;
    pub(crate) const GET: Self = Self(0);
    pub(crate) const POST: Self = Self(1);
    const PUT: Self = Self(2);
    const DELETE: Self = Self(3);
    pub(crate) const HEAD: Self = Self(5);
    pub(crate) const OPTIONS: Self = Self(6);
    pub(crate) const CONNECT: Self = Self(7);
    pub(crate) const OTHER: Self = Self(u8::MAX);

    pub(crate) fn bits(self) -> u8 {
        self.0
    }
}

/// The methods that have series. A scanner's made-up one is refused without a lock.
#[derive(Debug, Default)]
pub(crate) struct Methods {
    declared: boxcar::Vec<Box<str>>,
    declaring: Mutex<()>,
}

impl Methods {
    #[inline]
    pub(crate) fn label(&self, method: &Method) -> MethodLabel {
        match *method {
            Method::GET => MethodLabel::GET,
            Method::POST => MethodLabel::POST,
            Method::PUT => MethodLabel::PUT,
            Method::DELETE => MethodLabel::DELETE,
            _ => self.find(method.as_str()).unwrap_or(MethodLabel::OTHER),
        }
    }

    fn find(&self, name: &str) -> Option<MethodLabel> {
        let index = STANDARD.iter().position(|known| *known == name).or_else(|| {
            // The list's own iterator visits every slot that it has room for.
            let is_named =
                |index: &usize| self.declared.get(*index).is_some_and(|known| **known == *name);
            let index = (0..self.declared.count()).find(is_named)?;
            Some(STANDARD.len() + index)
        });
        index.map(|index| MethodLabel(index as u8))
    }

    pub(crate) fn name(&self, MethodLabel(index): MethodLabel) -> &str {
        match usize::from(index).checked_sub(STANDARD.len()) {
            None => STANDARD[usize::from(index)],
            Some(index) => self.declared.get(index).map_or(OTHER, |name| name),
        }
    }

    /// Declares all of `names`, or none if one is invalid.
    pub(crate) fn declare(&self, names: &[&str]) -> Result<(), BuildError> {
        let _declaring = lock(&self.declaring);
        let mut new = Vec::new();
        for &name in names {
            let cause = if Method::from_bytes(name.as_bytes()).is_err() || name == OTHER {
                "it is not an HTTP method".to_owned()
            } else if name.contains(|letter: char| letter.is_ascii_lowercase()) {
                format!("methods are case-sensitive; write {:?}", name.to_ascii_uppercase())
            } else if self.find(name).is_some() || new.contains(&name) {
                continue;
            } else if self.declared.count() + new.len() == MAX_METHODS {
                format!("at most {MAX_METHODS} methods can be declared")
            } else {
                new.push(name);
                continue;
            };
            return Err(BuildError::invalid("method", name, cause));
        }
        for name in new {
            self.declared.push(name.into());
        }
        Ok(())
    }
}
