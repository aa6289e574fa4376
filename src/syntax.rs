//! The names that metrics and labels may have.

use crate::error::BuildError;

/// Whether `name` matches `[a-zA-Z_][a-zA-Z0-9_]*`, with colons too in a metric's name.
pub(crate) fn is_identifier(name: &str, colons: bool) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || colons && byte == b':';
    name.bytes().next().is_some_and(|first| !first.is_ascii_digit()) && name.bytes().all(allowed)
}

fn check_identifier(setting: &'static str, name: &str, colons: bool) -> Result<(), BuildError> {
    if is_identifier(name, colons) {
        return Ok(());
    }
    let cause = "use ASCII letters, digits and underscores, and do not start with a digit";
    Err(BuildError::invalid(setting, name, cause))
}

/// Whose rules a meter's names follow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Syntax {
    /// The names that Prometheus accepts unquoted.
    #[default]
    Prometheus,
    #[cfg_attr(not(feature = "opentelemetry"), expect(dead_code))]
    OpenTelemetry,
}

impl Syntax {
    /// Checks a metric's name, or the start of one.
    pub(crate) fn check_metric_name(
        self,
        setting: &'static str,
        name: &str,
    ) -> Result<(), BuildError> {
        if self == Self::Prometheus {
            return check_identifier(setting, name, true);
        }
        // For any other name, the SDK makes an instrument that records nothing.
        let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "_.-/".contains(letter);
        let starts_well = name.starts_with(|first: char| first.is_ascii_alphabetic());
        if starts_well && name.len() <= 255 && name.chars().all(is_allowed) {
            return Ok(());
        }
        let cause = "OpenTelemetry wants an ASCII letter, and then at most 254 letters, digits or any of `_.-/`";
        Err(BuildError::invalid(setting, name, cause))
    }

    pub(crate) fn check_label_name(self, name: &str) -> Result<(), BuildError> {
        let refuse = |cause| Err(BuildError::invalid("label name", name, cause));
        match self {
            Self::Prometheus if name.starts_with("__") || name == "le" || name == "quantile" => {
                refuse("Prometheus reserves it")
            }
            Self::Prometheus => check_identifier("label name", name, false),
            Self::OpenTelemetry if name.is_empty() => refuse("it is empty"),
            Self::OpenTelemetry => Ok(()),
        }
    }

    /// The name under which one of the app's metrics is exposed. Apps often write `model.runtime`,
    /// which is `model_runtime` to Prometheus.
    pub(crate) fn app_name(self, metric: &str) -> Result<String, BuildError> {
        let exposed = match self {
            Self::Prometheus => metric.replace(['.', '-'], "_"),
            Self::OpenTelemetry => metric.to_owned(),
        };
        self.check_metric_name("metric name", &exposed)?;
        Ok(exposed)
    }
}
