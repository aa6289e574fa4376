//! The layer as real apps configure it, each time with traffic that uses the settings.

use axum::http::{HeaderName, HeaderValue};
use tower_meter::{Metrics, MetricsBuilder, Objective, Source, names};

use crate::{
    contenders::Contender,
    rounds::Entry,
    traffic::{
        Call, ROUTES, labels_app, plain_app, real_calls, scanner_calls, signature_app,
        signature_baseline,
    },
};

const TENANT: (&str, &str) = ("x-tenant", "acme");
const TRACE: (&str, &str) =
    ("traceparent", "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01");

fn entry(
    label: &str,
    builder: MetricsBuilder,
    header: Option<(&'static str, &'static str)>,
) -> Entry {
    let header = header
        .map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value)));
    let calls =
        real_calls(ROUTES, 1).into_iter().map(|call| Call { header: header.clone(), ..call });
    let contender = Contender::tower_meter_with(plain_app(ROUTES), builder);
    Entry::new(label, contender, plain_app(ROUTES), calls.collect())
}

pub fn default() -> Entry {
    entry("tower-meter", Metrics::builder(), None)
}

/// An excluded route, a header label and a path label.
pub fn labelled() -> Entry {
    let builder = Metrics::builder()
        .exclude_route("/health")
        .label("tenant", Source::header(TENANT.0))
        .label("id", Source::path_param("id"));
    entry("tower-meter, with labels", builder, Some(TENANT))
}

/// The default first.
pub fn all() -> Vec<Entry> {
    let templates = || (0..ROUTES).map(|route| format!("/api/v1/resource{route}/{{id}}"));
    let in_flight = Metrics::builder()
        .label("tenant", Source::header(TENANT.0))
        .labels_for(names::IN_FLIGHT, ["route", "tenant"]);
    let formats = Metrics::builder().exemplars(true).native_histograms(true);
    let signing = Contender::tower_meter(signature_app::<200>());
    let foreign = Contender::tower_meter_foreign(plain_app(ROUTES));
    let rejecting = Contender::tower_meter(signature_app::<404>());
    let asking = Contender::tower_meter(labels_app());
    let client = Contender::tower_meter_client(plain_app(ROUTES), templates());
    vec![
        default(),
        entry("an objective", Metrics::builder().objective(Objective::new()), None),
        Entry::new("an outbound call", client, plain_app(ROUTES), real_calls(ROUTES, 1)),
        Entry { label: "a scanner's request".into(), calls: scanner_calls(), ..default() },
        Entry::new("a signature", signing, signature_baseline(), real_calls(ROUTES, 1)),
        Entry::new("the same, and labels()", asking, signature_baseline(), real_calls(ROUTES, 1)),
        Entry::new(
            "a rejected, unseen signature",
            rejecting,
            signature_baseline(),
            real_calls(ROUTES, 200),
        ),
        labelled(),
        entry("in flight by a header", in_flight, Some(TENANT)),
        entry("templates", Metrics::builder().route_templates(templates()), None),
        entry("body sizes", Metrics::builder().body_sizes(true), None),
        entry("exemplars and native", formats, Some(TRACE)),
        Entry::new("a foreign recorder", foreign, plain_app(ROUTES), real_calls(ROUTES, 1)),
    ]
}
