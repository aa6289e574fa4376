use tower_meter::{Metrics, MetricsBuilder, RequestMetrics, names};

const USAGE: &str = "gen_ai_client_token_usage";

pub fn builder() -> MetricsBuilder {
    let mut builder = Metrics::builder()
        .llm_routes(["/v1/chat/completions"])
        .default_label("gen_ai_operation_name", "chat")
        .rename_label("model", "gen_ai_request_model")
        .request_histogram(USAGE, "Tokens used.", [16.0, 256.0, 4096.0, 65536.0])
        .measure_label(USAGE, "gen_ai_token_type", ["input", "output"]);
    for (ours, theirs) in [
        (names::DURATION, "request_duration"),
        (names::FIRST_TOKEN, "time_to_first_token"),
        (names::TIME_PER_TOKEN, "time_per_output_token"),
    ] {
        builder = builder.rename_metric(ours, format!("gen_ai_server_{theirs}_seconds"));
    }
    builder
}

pub fn report(request: &RequestMetrics, input: u32, output: u32) {
    request.observe_as(USAGE, "input", input.into());
    request.observe_as(USAGE, "output", output.into());
}
