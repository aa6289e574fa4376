use tonic::{Request, Response, Status};
use tower_meter::{Metrics, MetricsBuilder, RequestMetrics, Source};

/// Give its layer to tonic's `Server::layer`.
pub fn builder() -> MetricsBuilder {
    Metrics::builder().label("model", Source::handler())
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
