use std::{error::Error, fmt, io};

/// A setting was refused, by the builder or at run time. The message names the value and the cause.
///
/// ```
/// let error = tower_meter::Metrics::builder().default_label("le", "1").build().unwrap_err();
/// assert_eq!(error.to_string(), r#"invalid label name "le": Prometheus reserves it"#);
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub enum BuildError {
    /// A name, value, route, limit or list of buckets cannot be used.
    #[non_exhaustive]
    Invalid {
        /// The kind of setting, such as `label name`. It is for people, and may be reworded.
        setting: &'static str,
        /// The rejected value.
        value: String,
        /// Why it was rejected.
        cause: String,
    },
    /// An environment variable does not hold valid default labels.
    #[non_exhaustive]
    Environment {
        /// The variable's name.
        variable: String,
        /// What is wrong with its contents.
        cause: String,
    },
    /// The process has a global `metrics` recorder already.
    #[non_exhaustive]
    AlreadyInstalled {
        /// The version of the `metrics` crate whose recorder is taken, such as `0.25`.
        version: &'static str,
    },
    /// The thread that runs upkeep and renders scrapes could not be started.
    #[non_exhaustive]
    Thread(io::Error),
}

impl BuildError {
    pub(crate) fn invalid(
        setting: &'static str,
        value: impl fmt::Display,
        cause: impl fmt::Display,
    ) -> Self {
        Self::Invalid { setting, value: value.to_string(), cause: cause.to_string() }
    }

    /// Adds to the cause of an invalid value.
    pub(crate) fn with_advice(mut self, advice: &str) -> Self {
        if let Self::Invalid { cause, .. } = &mut self {
            *cause = format!("{cause}, but {advice}");
        }
        self
    }
}

impl fmt::Display for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid { setting, value, cause } => {
                write!(f, "invalid {setting} {value:?}: {cause}")
            }
            Self::Environment { variable, cause } => {
                write!(f, "environment variable {variable}: {cause}")
            }
            Self::AlreadyInstalled { version } => write!(
                f,
                "a global recorder for `metrics` {version} is already installed, \
                 and a process can have only one"
            ),
            Self::Thread(error) => write!(f, "cannot start the upkeep thread: {error}"),
        }
    }
}

impl Error for BuildError {}
