//! The names that Prometheus accepts unquoted.

use crate::error::BuildError;

/// Whether `name` matches `[a-zA-Z_][a-zA-Z0-9_]*`, with colons too in a metric's name.
pub(crate) fn is_identifier(name: &str, colons: bool) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || colons && byte == b':';
    name.bytes().next().is_some_and(|first| !first.is_ascii_digit()) && name.bytes().all(allowed)
}

pub(crate) fn check_identifier(
    setting: &'static str,
    name: &str,
    colons: bool,
) -> Result<(), BuildError> {
    if is_identifier(name, colons) {
        return Ok(());
    }
    let cause = "use ASCII letters, digits and underscores, and do not start with a digit";
    Err(BuildError::invalid(setting, name, cause))
}

pub(crate) fn check_label_name(name: &str) -> Result<(), BuildError> {
    check_identifier("label name", name, false)?;
    if name.starts_with("__") || name == "le" || name == "quantile" {
        return Err(BuildError::invalid("label name", name, "Prometheus reserves it"));
    }
    Ok(())
}
