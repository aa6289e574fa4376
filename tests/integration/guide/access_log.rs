use tower_meter::{Ended, Metrics, MetricsBuilder};

pub fn builder() -> MetricsBuilder {
    Metrics::builder().on_end(|ended: &Ended| {
        tracing::info!(
            method = %ended.method(),
            // The path alone, since a query may hold secrets.
            path = ended.uri().path(),
            route = ended.route(),
            status = ended.status().as_u16(),
            outcome = %ended.outcome(),
            received = ended.request_bytes(),
            sent = ended.response_bytes(),
            seconds = ended.duration().as_secs_f64(),
        );
    })
}
