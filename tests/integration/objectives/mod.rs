//! Objectives: each request's outcome, how long it waited, and whose fault that was.

mod blame;
mod outcomes;
mod waits;
