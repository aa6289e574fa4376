use axum::{Extension, Router};
use tower_meter::{Metrics, MetricsBuilder, Source};

#[derive(Clone)]
struct Listener(&'static str);

pub fn builder() -> MetricsBuilder {
    let listener =
        Source::callback(|request| request.extensions.get().map(|Listener(name)| (*name).into()));
    Metrics::builder().label("listener", listener).allow("listener", ["public", "internal"])
}

/// Serve each router that this returns on its own port.
pub fn measure(routes: Router, listener: &'static str, metrics: &Metrics) -> Router {
    routes.layer(metrics.layer()).layer(Extension(Listener(listener)))
}
