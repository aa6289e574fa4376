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

/// Whether `given` differs from `name` by a slip of the keys or a missing unit. Very short names,
/// and those that differ in their digits, are taken to be two names.
pub(crate) fn is_misspelling(given: &str, name: &str) -> bool {
    let letters = |text: &str| text.replace(|character: char| character.is_ascii_digit(), "");
    let lacks_unit =
        ["_seconds", "_bytes"].iter().any(|unit| name.strip_suffix(unit) == Some(given));
    let slips = strsim::osa_distance(&letters(given), &letters(name));
    lacks_unit || (1..=2).contains(&slips) && name.len() >= 8 * slips
}

/// The warning for a setting of buckets or quantiles whose name [`is_misspelling`].
pub(crate) fn misspelt_histogram(given: &str, meant: &str) -> String {
    format!(
        "buckets or quantiles were set for {given:?}, which is no histogram so far. If {meant:?} was \
         meant, correct the name"
    )
}
