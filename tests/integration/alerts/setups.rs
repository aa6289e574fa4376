//! A few fleets again, for other ways in which a Prometheus can get their series.

use super::{
    failures::*, fleet::Setup, hangs::*, latency::*, outages::*, rejections::*, replay::*,
};

#[test]
#[ignore = "needs promtool on PATH"]
fn a_scrape_each_15_seconds_with_no_cluster_or_namespace() {
    let stories = [
        a_cold_cache_fills,
        a_short_outage_pages_and_the_page_ends,
        a_third_of_requests_hang,
        credentials_expire_one_by_one,
        a_third_of_the_replicas_stay_dead,
        a_job_leaves_discovery,
    ];
    replay(Setup { interval: 15, target_labels: "", ..Setup::KUBERNETES }, &stories);
}

#[test]
#[ignore = "needs promtool on PATH"]
fn a_push_each_minute_with_no_up() {
    let stories = [
        a_short_outage_pages_and_the_page_ends,
        a_third_of_requests_turn_slow,
        a_third_of_requests_hang,
        a_job_leaves_discovery,
        replicas_are_killed_for_memory,
    ];
    replay(Setup { is_pushed: true, target_labels: "", ..Setup::KUBERNETES }, &stories);
}
