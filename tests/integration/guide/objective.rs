use std::time::Duration;

use tower_meter::{Metrics, MetricsBuilder, Objective};

pub fn builder() -> MetricsBuilder {
    let reports = Objective::new().success(0.99).within(Duration::from_secs(30), 0.95);
    Metrics::builder()
        // On every route, 99.9% of requests do not fail, and 99% wait at most 2.5 s.
        .objective(Objective::new())
        // On this one, 99% do not fail, and 95% wait at most 30 s.
        .objective(reports.on_routes(["/reports"]))
}
