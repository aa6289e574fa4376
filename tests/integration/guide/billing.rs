use tower_meter::{Ended, Metrics, MetricsBuilder, Source};

pub fn builder() -> MetricsBuilder {
    Metrics::builder()
        .llm_routes(["/v1/chat/completions"])
        .label("tenant", Source::header("x-tenant"))
        .max_values_for("tenant", 1_000)
        .keep_off_histograms("tenant")
        // Room in each counter for 8,000 combinations of a tenant and a model.
        .max_label_sets(10_000)
        .request_counter("cost_usd_total", "What model calls have cost, in US dollars.")
        .labels_for("cost_usd_total", ["tenant", "model"])
        .on_end(bill)
}

fn bill(ended: &Ended) {
    let Some(usage) = ended.usage() else { return };
    // Made-up prices for a million tokens: $2 for input, $0.50 if cached, and $8 for output.
    let uncached = usage.input.saturating_sub(usage.cache_read);
    let cost = 2.0 * uncached as f64 + 0.5 * usage.cache_read as f64 + 8.0 * usage.output as f64;
    ended.observe("cost_usd_total", cost / 1e6);
}
