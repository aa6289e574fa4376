use tokio_metrics::RuntimeMetricsReporterBuilder;
use tower_meter::{BuildError, Metrics};

/// Call this inside the runtime that you want to measure.
pub fn install() -> Result<Metrics, BuildError> {
    let process = metrics_process::Collector::default();
    let metrics = Metrics::builder().before_scrape(move || process.collect()).install()?;
    tokio::spawn(RuntimeMetricsReporterBuilder::default().describe_and_run());
    Ok(metrics)
}
