//! Service level objectives: the setting, the clock of a request's wait, and the list of open
//! requests that a scrape surveys.

mod open;
mod setting;
mod wait;

pub use self::setting::Objective;
pub(crate) use self::{
    open::{OpenRequests, Survey},
    wait::{TokenMarks, Wait, Waited},
};
