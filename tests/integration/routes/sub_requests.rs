//! Requests that a handler makes from its own request's parts, and layers that are applied twice.

#![cfg(all(feature = "axum", feature = "templates"))]

use std::sync::{Arc, OnceLock};

use crate::support::*;
use axum::{
    Router,
    body::Body,
    extract::Request,
    http::request::Parts,
    middleware::{Next, from_fn},
    routing::{MethodRouter, any},
};
use tower::Layer;
use tower_meter::{Metrics, MetricsBuilder, RequestMetrics, Source};

/// The whole app, for its handlers to call.
#[derive(Clone, Default)]
struct Whole(Arc<OnceLock<Router>>);

impl Whole {
    fn is(&self, app: Router) -> Router {
        self.0.get_or_init(|| app).clone()
    }

    /// `item` is a URI, and after a space the body.
    async fn send(&self, mut parts: Parts, item: &str) {
        let (uri, body) = item.split_once(' ').unwrap_or((item, ""));
        parts.uri = uri.parse().unwrap();
        let request = Request::from_parts(parts, Body::from(body.to_owned()));
        Call(request).send(self.0.get().unwrap()).await;
    }

    /// Sends each line of its body, with a copy of its parts.
    fn batch(&self) -> MethodRouter {
        let whole = self.clone();
        any(async move |request: RequestMetrics, parts: Parts, items: String| {
            request.set_signature(if items.is_empty() { "empty" } else { "batch" });
            for item in items.lines() {
                whole.send(parts.clone(), item).await;
            }
        })
    }
}

async fn sign(request: RequestMetrics, signature: String) {
    request.set_signature(signature);
}

fn models() -> Router {
    Router::new().route("/", any(sign)).route("/m/{model}", any(sign))
}

fn builder() -> MetricsBuilder {
    Metrics::builder().label("model", Source::path_param("model"))
}

/// Exactly these were recorded, one request each, and all have ended.
#[track_caller]
fn recorded(metrics: &Metrics, requests: &[&str]) {
    let scrape = Scrape::of(metrics);
    for labels in requests {
        scrape.has(REQUESTS, labels, 1);
    }
    scrape.has(REQUESTS, "", requests.len() as f64).has(IN_FLIGHT, "", 0).lacks(INCOMPLETE, "");
}

async fn copy(request: Request, next: Next) -> axum::response::Response {
    let (parts, body) = request.into_parts();
    next.run(Request::from_parts(parts.clone(), body)).await
}

#[tokio::test]
async fn each_sub_request_has_its_own_route_and_labels() {
    for protocol in PROTOCOLS {
        let whole = Whole::default();
        let (metrics, app) = build(builder(), models().route("/batch", whole.batch()));
        let mut client = Client::connect(serve(whole.is(app)).await, protocol).await;
        client.send(call("POST /batch").body("/m/a x\n/m/b y\n/ z").0).await.unwrap();
        settled(&metrics, 4).await;
        recorded(
            &metrics,
            &[
                "route=/batch signature=batch model=",
                "route=/m/{model} signature=x model=a",
                "route=/m/{model} signature=y model=b",
                "route=/ signature=z model=",
            ],
        );
    }
}

#[test]
fn a_sub_request_may_have_its_parents_route_and_uri() {
    let whole = Whole::default();
    let (metrics, app) = build(builder(), Router::new().route("/m/{model}", whole.batch()));
    call("POST /m/a").body("/m/a\n/m/b").to(&whole.is(app));
    recorded(
        &metrics,
        &[
            "route=/m/{model} signature=batch model=a",
            "route=/m/{model} signature=empty model=a",
            "route=/m/{model} signature=empty model=b",
        ],
    );
}

#[test]
fn an_unmatched_sub_request_does_not_take_its_parents_route() {
    for path in ["/junk", "/batch", "/"] {
        let whole = Whole::default();
        let (metrics, app) = build(builder(), Router::new().route("/v1/batch", whole.batch()));
        call("POST /v1/batch").body(path).to(&whole.is(app));
        recorded(&metrics, &["route=/v1/batch status=200", "route=_UNMATCHED status=404"]);
    }
}

#[test]
fn templates_and_exclusions_go_by_a_sub_requests_own_path() {
    let whole = Whole::default();
    let builder = builder()
        .route_templates(["/batch", "/m/{model}:predict"])
        .fallback_templates(["/files/{model}"])
        .exclude_route("/ping");
    let (metrics, app) = build(builder, models().route("/batch", whole.batch()).fallback(sign));
    call("POST /batch").body("/m/a:predict\n/files/b\n/ping").to(&whole.is(app));
    recorded(
        &metrics,
        &["route=/batch", "route=/m/{model}:predict model=a", "route=/files/{model} model=b"],
    );
}

#[test]
fn an_excluded_batch_has_its_sub_requests_counted() {
    let whole = Whole::default();
    let (metrics, app) =
        build(builder().exclude_route("/batch"), models().route("/batch", whole.batch()));
    call("POST /batch").body("/m/a").to(&whole.is(app));
    recorded(&metrics, &["route=/m/{model} model=a"]);
}

#[test]
fn batches_nest() {
    let whole = Whole::default();
    let app = Router::new().nest("/v1", models().route("/batch", whole.batch()));
    let (metrics, app) = build(builder(), app);
    call("POST /v1/batch").body("/v1/batch /v1/batch /v1/m/a x").to(&whole.is(app));
    Scrape::of(&metrics)
        .has(REQUESTS, "route=/v1/batch signature=batch", 3)
        .has(REQUESTS, "route=/v1/m/{model} signature=x model=a", 1)
        .has(REQUESTS, "", 4);
}

#[test]
fn a_batch_that_the_layer_saw_unrouted_lends_no_route() {
    let whole = Whole::default();
    let app = models().nest_service("/rpc", Router::new().route("/batch", whole.batch()));
    let (metrics, app) = build(builder(), app);
    call("POST /rpc/batch").body("/m/a\n/junk").to(&whole.is(app));
    recorded(
        &metrics,
        &["route=/rpc/{*path} signature=batch", "route=/m/{model}", "route=_UNMATCHED status=404"],
    );

    let (whole, metrics) = (Whole::default(), builder().build().unwrap());
    let around = metrics.layer().layer(models().route("/batch", whole.batch()));
    let app = whole.is(Router::new().fallback_service(around));
    call("POST /batch").body("/m/a x").to(&app);
    recorded(&metrics, &["route=_UNMATCHED signature=batch", "route=_UNMATCHED signature=x"]);
}

#[test]
fn the_parents_own_parts_make_a_sub_request_only_after_a_copy() {
    for is_last in [true, false] {
        let whole = Whole::default();
        let inner = whole.clone();
        let batch = async move |request: Request| {
            let own = request.into_parts().0;
            let mut items = [(own.clone(), "/m/copy"), (own, "/m/own")];
            items.rotate_left(usize::from(!is_last));
            for (parts, item) in items {
                inner.send(parts, item).await;
            }
        };
        let (metrics, app) = build(builder(), models().route("/batch", any(batch)));
        call("POST /batch").to(&whole.is(app));
        let all = ["route=/batch", "route=/m/{model} model=copy", "route=/m/{model} model=own"];
        recorded(&metrics, &all[..if is_last { 3 } else { 2 }]);
    }
}

#[test]
fn a_sub_request_may_outlive_its_parent() {
    let (whole, (keep, kept)) = (Whole::default(), std::sync::mpsc::channel());
    let later = async move |parts: Parts| keep.send(parts).unwrap();
    let (metrics, app) = build(builder(), models().route("/later", any(later)));
    call("POST /later").to(&whole.is(app));
    futures_util::FutureExt::now_or_never(whole.send(kept.recv().unwrap(), "/m/a x")).unwrap();
    recorded(&metrics, &["route=/later signature=", "route=/m/{model} signature=x"]);
}

#[test]
fn two_meters_each_count_a_sub_request() {
    let whole = Whole::default();
    let (inner, app) = build(builder(), models().route("/batch", whole.batch()));
    let (outer, app) = build(builder(), app);
    call("POST /batch").body("/m/a").to(&whole.is(app));
    for metrics in [inner, outer] {
        recorded(&metrics, &["route=/batch", "route=/m/{model} model=a"]);
    }
}

#[test]
fn a_sub_request_that_passes_the_layer_twice_counts_once() {
    let (whole, metrics) = (Whole::default(), builder().build().unwrap());
    let inner = measured(models(), &metrics).layer(from_fn(copy));
    let app = Router::new().nest("/api", inner).route("/batch", whole.batch());
    call("POST /batch").body("/api/m/a x").to(&whole.is(measured(app, &metrics)));
    recorded(&metrics, &["route=/batch signature=batch", "route=/api/m/{model} signature=x"]);
}

#[test]
fn a_layer_applied_twice_counts_once_whatever_is_between() {
    let between: [fn(Router) -> Router; 4] = [
        |app| app,
        |app| app.layer(from_fn(copy)),
        |app| Router::new().fallback_service(from_fn(copy).layer(app)),
        |app| {
            let rewrite = |mut request: Request| {
                *request.uri_mut() = "/m/rewritten?q".parse().unwrap();
                request
            };
            Router::new().fallback_service(tower::ServiceExt::map_request(app, rewrite))
        },
    ];
    type Mount = fn(Router, &Metrics) -> Router;
    let outer: [(Mount, &[&str]); 5] = [
        (|app, metrics| measured(app, metrics), &["/", "/m/a?q"]),
        (|app, metrics| Router::new().fallback_service(metrics.layer().layer(app)), &["/", "/m/a"]),
        (
            |app, metrics| measured(Router::new().nest("/api", app), metrics),
            &["/api", "/api/m/a?q"],
        ),
        (
            |app, metrics| measured(Router::new().nest_service("/api", app), metrics),
            &["/api", "/api/", "/api/m/a?q"],
        ),
        (
            |app, metrics| {
                let app = Router::new().nest_service("/{tenant}/", app);
                measured(Router::new().nest("/v1", app), metrics)
            },
            &["/v1/t/", "/v1/t/m/a"],
        ),
    ];
    for (b, between) in between.into_iter().enumerate() {
        for (o, (outer, paths)) in outer.into_iter().enumerate() {
            for path in paths {
                let metrics = builder().allow("signature", ["s"]).build().unwrap();
                let app = outer(between(measured(models(), &metrics)), &metrics);
                let status = call(&format!("POST {path}")).body("s").to(&app).status();
                let scrape = Scrape::of(&metrics);
                let counts = (scrape.sum(REQUESTS, ""), scrape.sum(REQUESTS, "signature=s"));
                assert_eq!((status.as_u16(), counts), (200, (1.0, 1.0)), "{b} {o} {path}");
            }
        }
    }
}

#[test]
fn a_copy_with_a_new_uri_between_two_layers_is_a_sub_request() {
    let metrics = builder().build().unwrap();
    let rewrite = from_fn(async |mut request: Request, next: Next| {
        *request.uri_mut() = "/m/b".parse().unwrap();
        copy(request, next).await
    });
    let inner = Router::new().fallback_service(rewrite.layer(measured(models(), &metrics)));
    call("POST /old").to(&measured(inner, &metrics));
    recorded(&metrics, &["route=_UNMATCHED", "route=/m/{model} model=b"]);
}

#[test]
fn a_copy_with_the_same_uri_and_no_new_route_counts_once_its_extensions_are_cleared() {
    for clears in [false, true] {
        let whole = Whole::default();
        let inner = whole.clone();
        let rpc = async move |mut parts: Parts, body: String| {
            if clears {
                parts.extensions.clear();
            }
            if body == "batch" {
                inner.send(parts, "/rpc single").await;
            }
        };
        let (metrics, app) = build(builder(), Router::new().fallback(rpc));
        call("POST /rpc").body("batch").to(&whole.is(app));
        Scrape::of(&metrics).has(REQUESTS, "", if clears { 2 } else { 1 });
    }
}

#[tokio::test]
async fn a_sub_request_has_no_parameter_that_only_its_parent_has() {
    let whole = Whole::default();
    let (metrics, app) = build(builder(), models().route("/b/{model}", whole.batch()));
    call("POST /b/a").body("/").send(&whole.is(app)).await;
    recorded(&metrics, &["route=/b/{model} model=a", "route=/ model="]);
}
