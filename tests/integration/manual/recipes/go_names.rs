use tower_meter::{Metrics, MetricsBuilder, Source, names};

pub fn builder() -> MetricsBuilder {
    let segment = |n| Source::callback(move |call| Some(call.uri.path().split('/').nth(n)?.into()));
    Metrics::builder()
        .label("grpc_service", segment(1))
        .label("grpc_method", segment(2))
        .requests_started(true)
        .rename_metric(names::STARTED, "grpc_server_started_total")
        .rename_metric(names::REQUESTS, "grpc_server_handled_total")
        .rename_metric(names::DURATION, "grpc_server_handling_seconds")
        .labels_for(names::STARTED, ["grpc_service", "grpc_method"])
        .labels_for(names::REQUESTS, ["route", "grpc_service", "grpc_method", "grpc_code"])
        .labels_for(names::DURATION, ["grpc_service", "grpc_method"])
}
