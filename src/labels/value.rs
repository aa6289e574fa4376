//! Dynamic values before admission, and the reasons to fold one.

use super::{OTHER, UNMATCHED};
use crate::error::BuildError;

/// Why a label became `_OTHER`: the `reason` of the overflow counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fold {
    Invalid,
    TooLong,
    Unreadable,
    Undeclared,
    Retired,
    Unproven,
    ValueLimit,
    Budget,
}

impl Fold {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Invalid => "invalid",
            Self::TooLong => "too_long",
            Self::Unreadable => "unreadable",
            Self::Undeclared => "undeclared",
            Self::Retired => "retired",
            Self::Unproven => "unproven",
            Self::ValueLimit => "value_limit",
            Self::Budget => "budget",
        }
    }
}

/// The value that a request proposes for a label. Its buffer is reused between requests.
#[derive(Clone, Debug, Default)]
pub(crate) struct Candidate {
    text: String,
    refused: Option<Fold>,
}

impl Candidate {
    /// An overlong value is refused without being read or copied.
    pub(crate) fn set(&mut self, text: &str, max_bytes: usize) {
        self.clear();
        if text.len() > max_bytes {
            self.refused = Some(Fold::TooLong);
        } else {
            self.text.push_str(text);
        }
    }

    pub(crate) fn set_bytes(&mut self, bytes: &[u8], max_bytes: usize) {
        if bytes.len() > max_bytes {
            return self.refuse(Fold::TooLong);
        }
        match str::from_utf8(bytes) {
            Ok(text) => self.set(text, max_bytes),
            Err(_) => self.refuse(Fold::Invalid),
        }
    }

    pub(crate) fn refuse(&mut self, reason: Fold) {
        self.refused = Some(reason);
    }

    pub(crate) fn clear(&mut self) {
        self.text.clear();
        self.refused = None;
    }

    /// The empty string stands for no value.
    pub(crate) fn get(&self) -> Result<&str, Fold> {
        self.refused.map_or(Ok(&self.text), Err)
    }
}

/// Whether `text` may ever have a series. Exporters disagree on how to escape a backslash, so
/// two values that hold one could be exposed as the same line.
pub(crate) fn check_value(text: &str, max_bytes: usize) -> Result<(), Fold> {
    if text.len() > max_bytes {
        Err(Fold::TooLong)
    } else if text == OTHER || text == UNMATCHED || text.contains(is_forbidden) {
        Err(Fold::Invalid)
    } else {
        Ok(())
    }
}

fn is_forbidden(character: char) -> bool {
    character == '\\' || character.is_control()
}

/// [`check_value`] for a value that the app declares.
pub(crate) fn check_declared(label: &str, text: &str, max_bytes: usize) -> Result<(), BuildError> {
    check_value(text, max_bytes).map_err(|reason| {
        let rule = match reason {
            Fold::TooLong => format!("be longer than max_value_bytes ({max_bytes})"),
            _ if text.contains(is_forbidden) => "hold a backslash or a control character".into(),
            _ => "be one of the layer's placeholders".into(),
        };
        BuildError::invalid("label value", text, format!("a value of {label:?} cannot {rule}"))
    })
}
