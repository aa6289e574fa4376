//! Where labels get their values, and which metrics have them.

mod defaults;
mod families;
mod in_flight;
mod sources;
