//! A clock that is cheaper to read than `std::time::Instant`.

use std::{sync::LazyLock, time::SystemTime};

/// A span of time, or a reading of the clock. After a year, a reading is still exact to 4 ns.
pub(crate) type Seconds = f64;

struct Clock {
    counter: quanta::Clock,
    origin: u64,
    tick: Seconds,
}

static CLOCK: LazyLock<Clock> = LazyLock::new(|| {
    const TICKS: u64 = 1 << 40;
    let counter = quanta::Clock::new();
    let tick = counter.delta(0, TICKS).as_secs_f64() / TICKS as f64;
    Clock { origin: counter.raw(), counter, tick }
});

/// The time since the first call, which takes up to 200 ms to calibrate the clock.
#[inline]
pub(crate) fn now() -> Seconds {
    #[cfg(feature = "_test-clock")]
    if let Some(reading) = test_clock::READING.get() {
        return reading + test_clock::FOLLOWED.get()().as_secs_f64();
    }
    let clock = &*CLOCK;
    clock.counter.raw().wrapping_sub(clock.origin) as i64 as f64 * clock.tick
}

/// Zero if `start` is the later of the two, as readings on different cores can be.
pub(crate) fn between(start: Seconds, end: Seconds) -> Seconds {
    (end - start).max(0.0)
}

/// What to add to a recent reading to get Unix time.
pub(crate) fn unix_offset() -> Seconds {
    unix_time() - now()
}

/// The system's time, in seconds since 1970.
pub(crate) fn unix_time() -> Seconds {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

#[cfg(feature = "_test-clock")]
pub(crate) mod test_clock {
    use std::{cell::Cell, time::Duration};

    use super::{Seconds, now};

    thread_local! {
        pub(super) static READING: Cell<Option<Seconds>> = const { Cell::new(None) };
        pub(super) static FOLLOWED: Cell<fn() -> Duration> = const { Cell::new(Duration::default) };
    }

    /// While this lives, the clock of the thread that made it moves only when a test says so.
    #[derive(Debug)]
    #[non_exhaustive]
    pub struct TestClock;

    impl TestClock {
        /// Stops the clock at its next whole second, so that sums of halves and quarters are exact.
        pub fn stop() -> Self {
            READING.set(Some(now().ceil()));
            Self
        }

        /// Stops the clock, and has it move as `elapsed` does, which may read a runtime's paused clock.
        pub fn follow(elapsed: fn() -> Duration) -> Self {
            let stopped = Self::stop();
            FOLLOWED.set(elapsed);
            stopped
        }

        /// Moves the calling thread's stopped clock on.
        pub fn advance(by: Duration) {
            let reading = READING.get().expect("this thread's clock has not been stopped");
            READING.set(Some(reading + by.as_secs_f64()));
        }
    }

    impl Drop for TestClock {
        fn drop(&mut self) {
            READING.set(None);
            FOLLOWED.set(Duration::default);
        }
    }
}
