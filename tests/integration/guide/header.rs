use tower_meter::{Metrics, MetricsBuilder, Source};

pub fn builder() -> MetricsBuilder {
    Metrics::builder().label("tenant", Source::header("x-tenant"))
}
