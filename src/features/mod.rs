//! All that a request may use and need not. Each feature declares its metrics, and adds an
//! [observer](crate::request::Observer) to the requests that use it.
//!
//! [`FeatureSettings::set_up`] is the one place that lists them.

mod body_sizes;
pub(crate) mod calls;
/// The example in the manual's page on the architecture.
#[cfg(test)]
mod example;
mod exemplars;
mod objective;
mod on_end;
mod sessions;
mod started;
pub(crate) mod tokens;

pub(crate) use self::on_end::EndHook;
pub use self::{objective::Objective, on_end::Ended, sessions::Session};
use crate::{error::BuildError, request::Setup};

/// What the builder has been told about the features.
#[derive(Clone, Default)]
pub(crate) struct FeatureSettings {
    pub(crate) body_sizes: bool,
    pub(crate) end_hooks: Vec<EndHook>,
    pub(crate) exemplars: bool,
    pub(crate) llm_routes: Vec<String>,
    pub(crate) objectives: Vec<Objective>,
    pub(crate) requests_started: bool,
    pub(crate) token_routes: Vec<String>,
}

impl FeatureSettings {
    /// Sets up every feature, whether it is on or off.
    pub(crate) fn set_up(&self) -> Result<Setup, BuildError> {
        let mut setup = Setup::new();
        exemplars::set_up(&mut setup, self.exemplars);
        tokens::set_up(&mut setup, &self.llm_routes);
        body_sizes::set_up(&mut setup, self.body_sizes);
        started::set_up(&mut setup, self.requests_started);
        objective::set_up(&mut setup, &self.objectives, &self.token_routes)?;
        sessions::set_up(&mut setup);
        calls::set_up(&mut setup);
        on_end::set_up(&mut setup, &self.end_hooks);
        Ok(setup)
    }

    /// Every route that a feature's setting names.
    pub(crate) fn named_routes(&self) -> impl Iterator<Item = &String> {
        let of_objectives = self.objectives.iter().flat_map(Objective::routes);
        of_objectives.chain(&self.llm_routes).chain(&self.token_routes)
    }
}
