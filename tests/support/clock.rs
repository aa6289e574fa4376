//! Clocks that a test sets.

use std::cell::Cell;

use tokio::time::Instant;
pub use tower_meter::TestClock;

/// Runs `test` on a clock that moves, for tokio and the layer alike, only when all tasks wait.
pub fn on_paused_clock<T>(test: impl Future<Output = T>) -> T {
    thread_local! {
        static START: Cell<Option<Instant>> = const { Cell::new(None) };
    }
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(async {
        START.set(Some(Instant::now()));
        let _clock = TestClock::follow(|| START.get().unwrap().elapsed());
        test.await
    })
}
