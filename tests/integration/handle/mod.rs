//! What a handler records through `RequestMetrics`.

mod access;
mod engines;
mod late;
mod measures;
mod sessions;
mod tokens;
