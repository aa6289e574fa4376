//! Answers scrapes: runs the app's hooks, gathers the families and encodes them.

mod assembly;
mod body;
pub(crate) mod encode;
mod hooks;
mod merged;
mod metrics;
mod outbox;
pub(crate) mod recorder;
mod renderer;

use std::sync::Arc;

use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, Response, StatusCode,
    header::{CONTENT_TYPE, VARY},
};

pub(crate) use self::hooks::HookList;
use self::{
    assembly::{Assembly, Origin},
    encode::{Format, Snapshot},
    hooks::Hooks,
    merged::SampleLine,
    recorder::AppRecorder,
    renderer::{Renderer, Unavailable},
};
pub use self::{body::ScrapeBody, metrics::Metrics};
use crate::{error::BuildError, meter::Meter, schema::Schema};

/// The scrapes of one meter and of the app's metrics beside it. [`Metrics`](crate::Metrics) is its
/// public face, and documents the methods that they share.
#[derive(Clone)]
pub(crate) struct Endpoint {
    collector: Arc<Collector>,
    renderer: Renderer,
    offers_open_metrics: bool,
}

impl Endpoint {
    /// Starts the thread that renders scrapes.
    pub(crate) fn start(
        meter: Meter,
        recorder: Arc<AppRecorder>,
        hooks: HookList,
        offers_open_metrics: bool,
    ) -> Result<Self, BuildError> {
        let hooks = Hooks::new(hooks, Arc::clone(&recorder), meter.clone());
        let collector = Arc::new(Collector { meter, recorder, hooks });
        let weak = Arc::downgrade(&collector);
        let snapshot = move || Some(weak.upgrade()?.snapshot());
        Ok(Self { collector, renderer: Renderer::start(snapshot)?, offers_open_metrics })
    }

    pub(crate) fn meter(&self) -> &Meter {
        &self.collector.meter
    }

    pub(crate) fn recorder(&self) -> &Arc<AppRecorder> {
        &self.collector.recorder
    }

    pub(crate) async fn respond_to(&self, headers: &HeaderMap) -> Response<ScrapeBody> {
        let format = Format::negotiate(headers, self.offers_open_metrics);
        let body = self.renderer.render(format, self.collector.hooks.run(headers)).await;
        let mut response = self.response(format, body, ScrapeBody::new);
        response.headers_mut().insert(VARY, HeaderValue::from_static("accept"));
        response
    }

    pub(crate) async fn scrape(&self) -> Response<Bytes> {
        let headers = HeaderMap::new();
        let body = self.renderer.render(Format::Text, self.collector.hooks.run(&headers)).await;
        let bytes = body.and_then(|body| body.into_bytes().ok_or(Unavailable::NoRoom));
        self.response(Format::Text, bytes, |bytes| bytes)
    }

    pub(crate) fn render(&self) -> String {
        let texts = self.collector.hooks.run_here();
        let snapshot = self.collector.snapshot();
        drop(texts);
        encode::text(&snapshot)
    }

    pub(crate) fn value(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let text = self.render();
        let schema = self.collector.schema();
        let renamed = schema.enabled().find(|ours| ours.name == name && *ours.exposed != *name);
        if let Some(family) = renamed {
            let exposed = &family.exposed;
            schema.warnings.once(name, format_args!("`value` needs {name} by its name {exposed}"));
        } else if text.contains(&format!("# TYPE {name} histogram\n")) {
            let warning = format!("`value` needs {name} with `_count`, `_sum` or `_bucket`");
            schema.warnings.once(name, warning);
        }
        let lines = text.lines().filter(|line| line.starts_with(name));
        lines
            .filter_map(SampleLine::parse)
            .filter(|sample| sample.name == name)
            .filter(|sample| labels.iter().all(|(label, value)| sample.label(label) == *value))
            .fold(0.0, |sum, sample| sum + sample.value)
    }

    /// A 200 with the scrape, or a 503 whose cause is logged.
    fn response<B>(
        &self,
        format: Format,
        scrape: Result<B, Unavailable>,
        body_of: fn(Bytes) -> B,
    ) -> Response<B> {
        let (status, format, body) = match scrape {
            Ok(body) => (StatusCode::OK, format, body),
            Err(cause) => {
                let message = format!("a scrape got a 503: {}", cause.explanation());
                self.collector.schema().warnings.once(cause, message);
                (StatusCode::SERVICE_UNAVAILABLE, Format::Text, body_of(cause.body()))
            }
        };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        response
            .headers_mut()
            .insert(CONTENT_TYPE, HeaderValue::from_static(format.content_type()));
        response
    }
}

/// Gathers all that one scrape shows.
struct Collector {
    meter: Meter,
    recorder: Arc<AppRecorder>,
    hooks: Hooks,
}

impl Collector {
    fn schema(&self) -> &Arc<Schema> {
        &self.meter.shared().schema
    }

    /// Reads every family. The layer's come first, so they keep their names, then the app's, and
    /// then those of each merged text.
    fn snapshot(&self) -> Snapshot {
        let (schema, store) = (self.schema(), &self.meter.shared().store);
        let mut assembly = Assembly::new(schema);
        assembly.add(Origin::Layer, store.snapshot());
        assembly.add(Origin::App, self.recorder.snapshot());
        for (site, text) in self.hooks.texts() {
            let families = merged::read(&text, &site, schema, self.recorder.max_series());
            assembly.add(Origin::MergedText, families);
        }
        assembly.finish(store.snapshot_of_refusals())
    }
}
