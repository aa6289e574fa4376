#![cfg(feature = "axum")]

use std::time::Duration;

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn totals_hold_under_mixed_traffic_and_scrapers() {
    let soaked = crate::support::soak::soak(7, 800, Duration::from_secs(120)).await;
    assert!(soaked.hang_ups > 0 && soaked.panics > 0 && soaked.scrapes >= 3, "{soaked:?}");
}
