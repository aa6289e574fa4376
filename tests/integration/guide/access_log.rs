use tower_meter::{Ended, Metrics, MetricsBuilder};

pub fn builder() -> MetricsBuilder {
    Metrics::builder().on_end(|ended: &Ended| {
        tracing::info!(
            method = %ended.method(),
            route = ended.route(),
            status = ended.status().as_u16(),
            outcome = %ended.outcome(),
            seconds = ended.duration().as_secs_f64(),
        );
    })
}
