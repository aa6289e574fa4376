use tower_meter::{Metrics, MetricsBuilder, Source};

const CHAT: &str = "/v1/chat/completions";

pub fn builder() -> MetricsBuilder {
    let mut serving = Vec::new();
    for version in ["", "/versions/{n}", "/labels/{label}"] {
        for verb in ["predict", "classify", "regress"] {
            serving.push(format!("/v1/models/{{model}}{version}:{verb}"));
        }
    }
    let signature = Source::json_field("signature_name").default_value("serving_default");
    Metrics::builder()
        .route_templates(&serving)
        .label("signature", signature.on_routes(&serving))
        .label("model", Source::path_param("model"))
        .route_templates([CHAT])
        .label("model", Source::json_field("model").on_routes([CHAT]))
        .label("stream", Source::json_scalar("stream").default_value("false").on_routes([CHAT]))
}
