use tower_meter::{Metrics, MetricsBuilder, names};

pub fn builder() -> MetricsBuilder {
    Metrics::builder().buckets_for(names::DURATION, [0.5, 2.0, 10.0])
}
