use tower_meter::{BuildError, Metrics, MetricsBuilder, Source};

pub fn builder(customers: &[String]) -> MetricsBuilder {
    Metrics::builder()
        .label("customer", Source::header("x-customer"))
        .allow("customer", customers)
        .keep_off_histograms("customer")
}

/// `Metrics` is cheap to clone, so keep one in your state.
pub fn sign_up(metrics: &Metrics, customer: &str) -> Result<(), BuildError> {
    // This fails if the id is over 128 bytes long, or has a control character.
    metrics.allow("customer", [customer])
}
