//! What the benchmarks share. `docs/performance.md` describes the method.

pub mod contenders;
pub mod floor;
pub mod heap;
pub mod otel;
pub mod requests;
pub mod rounds;
pub mod settings;
pub mod traffic;
