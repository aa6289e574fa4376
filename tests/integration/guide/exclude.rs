use tower_meter::{Metrics, MetricsBuilder};

pub fn builder() -> MetricsBuilder {
    Metrics::builder()
        .exclude_route("/health")
        .exclude_if(|request| request.uri.path().starts_with("/debug/"))
}
