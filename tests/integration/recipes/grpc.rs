use tonic::{Request, Response, Status};
use tower_meter::{Metrics, MetricsBuilder, RequestMetrics, Source, names};

/// Give its layer to tonic's `Server::layer`.
pub fn builder() -> MetricsBuilder {
    Metrics::builder().grpc_routes(true).grpc_status(true).label("model", Source::handler())
}

/// The same for alerts that were written for go-grpc-middleware.
pub fn builder_with_go_names() -> MetricsBuilder {
    let segment = |n| Source::callback(move |call| Some(call.uri.path().split('/').nth(n)?.into()));
    builder()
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

#[derive(Clone, prost::Message)]
pub struct PredictRequest {
    #[prost(string, tag = "1")]
    pub model: String,
    #[prost(string, tag = "2")]
    pub signature_name: String,
}

/// The method of your generated service trait.
pub async fn predict(request: Request<PredictRequest>) -> Result<Response<f64>, Status> {
    let metrics = RequestMetrics::from_extensions(request.extensions());
    let PredictRequest { model, signature_name } = request.into_inner();
    metrics.set_label("model", &model);
    metrics.set_signature(&signature_name);
    match (model.as_str(), signature_name.as_str()) {
        ("ranker", "score") => Ok(Response::new(0.5)),
        _ => Err(Status::not_found("no such model or signature")),
    }
}
