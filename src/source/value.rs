//! Dynamic values before admission, and the reasons to fold one.

use crate::{
    error::BuildError,
    schema::{
        OTHER, UNMATCHED,
        syntax::{Syntax, ValueRules},
    },
};

/// Why a label became `_OTHER`: the `reason` of the overflow counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FoldReason {
    Invalid,
    TooLong,
    Unreadable,
    Undeclared,
    Retired,
    Unproven,
    ValueLimit,
    Budget,
}

impl FoldReason {
    const ALL: [Self; 8] = [
        Self::Invalid,
        Self::TooLong,
        Self::Unreadable,
        Self::Undeclared,
        Self::Retired,
        Self::Unproven,
        Self::ValueLimit,
        Self::Budget,
    ];

    /// The byte that stands for a value folded for this reason. UTF-8 never holds it.
    pub(super) fn marker(self) -> &'static [u8] {
        std::slice::from_ref(&[0xf7, 0xf8, 0xf9, 0xfa, 0xfb, 0xfc, 0xfd, 0xfe][self as usize])
    }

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

/// A label's value before admission. Its buffer is reused between requests, and holds
/// UTF-8 or the marker of a [`FoldReason`], so that the store can compare it without asking which.
#[derive(Clone, Debug, Default)]
pub(crate) struct RawValue(Vec<u8>);

impl RawValue {
    /// An overlong value is refused without being read or copied.
    #[inline]
    pub(crate) fn set(&mut self, text: &str, max_bytes: usize) {
        self.replace(if text.len() > max_bytes {
            FoldReason::TooLong.marker()
        } else {
            text.as_bytes()
        });
    }

    #[inline]
    pub(crate) fn set_bytes(&mut self, bytes: &[u8], max_bytes: usize) {
        self.replace(if bytes.len() > max_bytes {
            FoldReason::TooLong.marker()
        } else if bytes.is_ascii() || str::from_utf8(bytes).is_ok() {
            bytes
        } else {
            FoldReason::Invalid.marker()
        });
    }

    pub(crate) fn refuse(&mut self, reason: FoldReason) {
        self.replace(reason.marker());
    }

    #[inline]
    fn replace(&mut self, bytes: &[u8]) {
        self.0.clear();
        self.0.extend_from_slice(bytes);
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    pub(super) fn key_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The empty string stands for no value.
    pub(crate) fn get(&self) -> Result<&str, FoldReason> {
        let reason = || FoldReason::ALL.into_iter().find(|reason| reason.marker() == self.0);
        str::from_utf8(&self.0).map_err(|_| reason().unwrap_or(FoldReason::Invalid))
    }
}

/// Whether `text` may ever have a series.
pub(crate) fn check_value(text: &str, rules: ValueRules) -> Result<(), FoldReason> {
    if text.len() > rules.max_bytes {
        Err(FoldReason::TooLong)
    } else if broken_rule(text, rules.syntax).is_some() {
        Err(FoldReason::Invalid)
    } else {
        Ok(())
    }
}

/// [`check_value`] for a value that the app declares.
pub(crate) fn check_declared(label: &str, text: &str, rules: ValueRules) -> Result<(), BuildError> {
    check_value(text, rules).map_err(|reason| {
        let rule = match broken_rule(text, rules.syntax) {
            Some(rule) if reason == FoldReason::Invalid => rule.into(),
            _ => format!("be longer than max_value_bytes ({})", rules.max_bytes),
        };
        BuildError::invalid("label value", text, format!("a value of {label:?} cannot {rule}"))
    })
}

/// What `text` does that a value of any length cannot.
fn broken_rule(text: &str, syntax: Syntax) -> Option<&'static str> {
    if text == OTHER || text == UNMATCHED {
        Some("be one of the layer's placeholders")
    } else if text.contains(char::is_control) {
        Some("hold a control character")
    } else if syntax == Syntax::ForeignRecorder && looks_escaped(text) {
        Some("hold a backslash before a backslash or a quote, with a recorder of the app's own")
    } else {
        None
    }
}

/// metrics-exporter-prometheus takes these for escapes that the app has made already. So it writes
/// `a\\b` as it does `a\b`, and Prometheus would get two series as one.
fn looks_escaped(text: &str) -> bool {
    text.contains(r"\\") || text.contains(r#"\""#)
}
