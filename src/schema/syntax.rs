//! The names that metrics and labels may have, and what limits a label's values.

use crate::error::BuildError;

/// Whether `text` matches `[a-zA-Z_][a-zA-Z0-9_]*`. That is the rule for a label's name in
/// Prometheus, and for any name in Protocol Buffers.
pub(crate) fn is_identifier(text: &str) -> bool {
    is_identifier_with(text, b"_")
}

/// Whether Prometheus takes `text` as a metric's name, which may have colons too.
pub(crate) fn is_metric_name(text: &str) -> bool {
    is_identifier_with(text, b"_:")
}

fn is_identifier_with(text: &str, punctuation: &[u8]) -> bool {
    text.bytes().next().is_some_and(|first| !first.is_ascii_digit())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || punctuation.contains(&byte))
}

/// For any other name, OpenTelemetry's SDK makes an instrument that records nothing.
fn is_instrument_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.len() <= 255
        && is_identifier_with(text, b"_.-/")
}

const NOT_AN_IDENTIFIER: &str =
    "use ASCII letters, digits and underscores, and do not start with a digit";

/// Whose rules a meter's names follow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Syntax {
    /// The names that Prometheus accepts unquoted.
    #[default]
    Prometheus,
    /// The same, less what metrics-exporter-prometheus writes wrongly. The crate cannot tell which
    /// recorder the app has given it, and that is the usual one.
    ForeignRecorder,
    #[cfg_attr(not(feature = "opentelemetry"), expect(dead_code))]
    OpenTelemetry,
}

/// What decides whether a text can be the value of one of a meter's labels.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ValueRules {
    pub(crate) max_bytes: usize,
    pub(crate) syntax: Syntax,
}

impl ValueRules {
    /// Those that hold for every meter.
    pub(crate) const LOOSEST: Self = Self { max_bytes: usize::MAX, syntax: Syntax::Prometheus };
}

impl Syntax {
    /// Checks a metric's name, or the start of one.
    pub(crate) fn check_metric_name(
        self,
        setting: &'static str,
        name: &str,
    ) -> Result<(), BuildError> {
        let cause = match self {
            Self::Prometheus | Self::ForeignRecorder if !is_metric_name(name) => NOT_AN_IDENTIFIER,
            Self::OpenTelemetry if !is_instrument_name(name) => {
                "OpenTelemetry wants an ASCII letter, and then at most 254 letters, digits or any \
                 of `_.-/`"
            }
            _ => return Ok(()),
        };
        Err(BuildError::invalid(setting, name, cause))
    }

    pub(crate) fn check_label_name(self, name: &str) -> Result<(), BuildError> {
        let cause = match self {
            Self::OpenTelemetry if name.is_empty() => "it is empty",
            Self::OpenTelemetry => return Ok(()),
            _ if name.starts_with("__") || name == "le" || name == "quantile" => {
                "Prometheus reserves it"
            }
            _ if !is_identifier(name) => NOT_AN_IDENTIFIER,
            _ => return Ok(()),
        };
        Err(BuildError::invalid("label name", name, cause))
    }

    /// The name under which one of the app's metrics is exposed. Apps often write `model.runtime`,
    /// which is `model_runtime` to Prometheus.
    pub(crate) fn app_name(self, metric: &str) -> Result<String, BuildError> {
        let exposed = match self {
            Self::Prometheus | Self::ForeignRecorder => metric.replace(['.', '-'], "_"),
            Self::OpenTelemetry => metric.to_owned(),
        };
        self.check_metric_name("metric name", &exposed)?;
        Ok(exposed)
    }
}
