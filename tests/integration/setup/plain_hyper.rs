//! Plain hyper. CI runs this without the `axum` feature too.

use std::convert::Infallible;

use crate::support::*;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Bytes, Incoming};
use tower::{ServiceBuilder, service_fn};
use tower_meter::{Metrics, RequestBodyLayer, RequestMetrics};

async fn echo<B: Body<Error: std::fmt::Debug>>(
    request: Request<B>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    if let Some(signature) = request.uri().query() {
        RequestMetrics::from_extensions(request.extensions()).set_signature(signature);
    }
    Ok(Response::new(request.collect().await.unwrap().to_bytes().into()))
}

#[tokio::test]
async fn a_service_on_incoming_is_measured_and_scraped() {
    let metrics = Metrics::builder().exclude_route("/metrics").build().unwrap();
    let endpoint = metrics.clone();
    let service = ServiceBuilder::new().layer(metrics.layer()).service_fn(
        move |request: Request<Incoming>| {
            let metrics = endpoint.clone();
            async move {
                match request.uri().path() {
                    "/metrics" => Ok(metrics.scrape().await.map(Full::new)),
                    _ => echo(request).await,
                }
            }
        },
    );
    let address = serve(service).await;
    for protocol in PROTOCOLS {
        let mut client = Client::connect(address, protocol).await;
        for _ in 0..50 {
            assert_eq!(client.send(call("POST /a?s").body("hi").0).await.unwrap().body(), "hi");
        }
    }
    scrape(address).await;
    scrape(address).await.has(REQUESTS, "route=_UNMATCHED signature=s", 100).has(REQUESTS, "", 100);
}

#[tokio::test]
async fn the_request_body_layer_gives_sizes() {
    let metrics = Metrics::builder().body_sizes(true).build().unwrap();
    let watched = ServiceBuilder::new()
        .layer(metrics.layer())
        .layer(RequestBodyLayer::new())
        .service(service_fn(echo));
    fetch(serve(watched).await, "POST /?watched", "four").await;
    fetch(
        serve(ServiceBuilder::new().layer(metrics.layer()).service_fn(echo)).await,
        "POST /?not",
        "four",
    )
    .await;
    settled(&metrics, 2)
        .await
        .has("http_request_size_bytes_sum", "signature=watched", 4)
        .lacks("http_request_size_bytes_sum", "signature=not")
        .has("http_response_size_bytes_sum", "", 8);
}

#[cfg(all(feature = "templates", feature = "json"))]
#[tokio::test]
async fn a_gateway_is_labelled_from_its_path_and_body() {
    use tower_meter::Source;

    const PREDICT: &str = "/v1/models/{model}:predict";
    let metrics = Metrics::builder()
        .route_templates([PREDICT])
        .label("model", Source::path_param("model"))
        .label("signature", Source::json_field("signature_name").on_routes([PREDICT]))
        .build()
        .unwrap();
    let address = serve(
        ServiceBuilder::new()
            .layer(metrics.layer())
            .layer(RequestBodyLayer::new())
            .service_fn(echo),
    )
    .await;
    let json = format!(r#"{{"instances":[{}NaN],"signature_name":"s"}}"#, "0.5,".repeat(250_000));
    for protocol in PROTOCOLS {
        let request = call("POST /v1/models/m:predict").body(json.clone());
        assert!(
            Client::connect(address, protocol).await.send(request.0).await.unwrap().body() == &json
        );
    }
    settled(&metrics, 2).await.has(REQUESTS, &format!("route={PREDICT} model=m signature=s"), 2);
}

#[tokio::test]
async fn respond_to_answers_in_the_format_that_the_scraper_accepts() {
    let metrics = Metrics::builder().exemplars(true).exclude_route("/metrics").build().unwrap();
    let endpoint = metrics.clone();
    let service = ServiceBuilder::new().layer(metrics.layer()).service_fn(
        move |request: Request<Incoming>| {
            let metrics = endpoint.clone();
            async move { Ok::<_, Infallible>(metrics.respond_to(request.headers()).await) }
        },
    );
    let address = serve(service).await;
    fetch(address, "GET /counted", "").await;
    for protocol in PROTOCOLS {
        let mut client = Client::connect(address, protocol).await;
        let text = client.send(call("GET /metrics").0).await.unwrap().into_body();
        Scrape::parse(text).has(REQUESTS, "", 1);
        let request = call("GET /metrics").header("accept", "application/openmetrics-text");
        assert!(client.send(request.0).await.unwrap().body().ends_with("# EOF\n"));
    }
}

#[cfg(feature = "templates")]
#[tokio::test]
async fn each_sub_request_of_a_batch_is_counted() {
    let metrics = Metrics::builder()
        .route_templates(["/batch", "/m/{model}"])
        .label("model", tower_meter::Source::path_param("model"))
        .build()
        .unwrap();
    let single = ServiceBuilder::new().layer(metrics.layer()).service_fn(echo::<String>);
    let batch = move |request: Request<Incoming>| {
        let (single, parts) = (single.clone(), request.into_parts().0);
        async move {
            for uri in ["/m/a?x", "/m/b?y", "/batch"] {
                let mut request = Request::from_parts(parts.clone(), String::new());
                *request.uri_mut() = uri.parse().unwrap();
                tower::ServiceExt::oneshot(single.clone(), request).await?;
            }
            Ok::<_, Infallible>(Response::new(String::new()))
        }
    };
    let address = serve(ServiceBuilder::new().layer(metrics.layer()).service_fn(batch)).await;
    fetch(address, "POST /batch", "").await;
    settled(&metrics, 4)
        .await
        .has(REQUESTS, "route=/m/{model} model=a signature=x", 1)
        .has(REQUESTS, "route=/m/{model} model=b signature=y", 1)
        .has(REQUESTS, "route=/batch model= signature=", 2);
}

#[tokio::test]
async fn a_layer_applied_twice_counts_once_unless_the_parts_are_copied_between() {
    for (query, requests) in [("moved", 1), ("copied", 2)] {
        let metrics = Metrics::builder().build().unwrap();
        let service = ServiceBuilder::new()
            .layer(metrics.layer())
            .map_request(move |request: Request<Incoming>| {
                let (mut parts, body) = request.into_parts();
                parts.uri = format!("/rewritten?{query}").parse().unwrap();
                Request::from_parts(if query == "copied" { parts.clone() } else { parts }, body)
            })
            .layer(metrics.layer())
            .service_fn(echo);
        fetch(serve(service).await, "POST /", "hi").await;
        settled(&metrics, requests).await.has(REQUESTS, &format!("signature={query}"), 1);
    }
}
