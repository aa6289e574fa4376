//! Recording what the reader finds in a model's answer.

mod call;
mod pace;
mod reading;

pub(in crate::features) use self::call::ModelCalls;
pub(super) use self::reading::Answer;
