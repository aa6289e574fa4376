use axum::{
    Router,
    body::{Body, to_bytes},
    http::Request,
    routing::post,
};
use tower::ServiceExt;
use tower_meter::{
    Metrics,
    metrics::{counter, set_default_local_recorder},
    names,
};

#[tokio::test]
async fn a_job_is_counted() {
    let metrics = Metrics::builder().build().unwrap();
    // Until the guard is dropped, `counter!` on this thread records into `metrics`.
    let recorder = metrics.recorder();
    let _guard = set_default_local_recorder(&recorder);

    let job = async || counter!("jobs_total").increment(1);
    let app = Router::new().route("/jobs", post(job)).layer(metrics.layer());
    let response = app.oneshot(Request::post("/jobs").body(Body::empty()).unwrap()).await.unwrap();
    // A request is counted when its body has been read or dropped.
    to_bytes(response.into_body(), usize::MAX).await.unwrap();

    assert_eq!(metrics.value("jobs_total", &[]), 1.0);
    assert_eq!(metrics.value(names::REQUESTS, &[("route", "/jobs"), ("status", "200")]), 1.0);
}
