//! The heap in use. A benchmark that asks must make [`ALLOCATOR`] its global allocator.

pub use stats_alloc::INSTRUMENTED_SYSTEM as ALLOCATOR;

pub type Allocator = &'static stats_alloc::StatsAlloc<std::alloc::System>;

pub const MIB: f64 = (1 << 20) as f64;

pub fn live_mib() -> f64 {
    let stats = ALLOCATOR.stats();
    (stats.bytes_allocated as f64 - stats.bytes_deallocated as f64) / MIB
}
