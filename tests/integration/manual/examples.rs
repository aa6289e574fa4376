//! The examples, run as processes.

use crate::support::*;

#[tokio::test]
async fn the_quickstart_does_what_it_prints() {
    let app = Example::start(&build_example("quickstart"), None).unwrap();
    assert_eq!(fetch(app.address, "GET /hello/world", "").await.body(), "Hello, world!\n");
    fetch(app.address, "POST /predict", "").await;
    let scrape = scrape(app.address).await;
    scrape.has(REQUESTS, "route=/hello/{name} service=quickstart", 1).has(
        REQUESTS,
        "signature=serving_default",
        1,
    );
}

#[tokio::test]
async fn the_model_server_predicts_generates_and_reports() {
    let server =
        Example::start(&build_example("model_server"), Some(r#"{"zone":"a"}"#.as_ref())).unwrap();
    assert_eq!(
        scrape(server.address).await.count("model_load_seconds", "model=half_plus_two zone=a"),
        1
    );

    let predict = "POST /v1/models/half_plus_two:predict";
    let cases = [
        (predict, r#"{"instances":[1.0,2.0]}"#, 200, r#"{"predictions":[2.5,3.0]}"#),
        (predict, r#"{"signature_name":"","instances":[0]}"#, 200, r#"{"predictions":[2.0]}"#),
        (
            predict,
            r#"{"instances":[1.0,2.0],"signature_name":"double"}"#,
            200,
            r#"{"predictions":[2.0,4.0]}"#,
        ),
        (
            predict,
            r#"{"signature_name":"triple","instances":[]}"#,
            400,
            r#"{"error":"no such signature"}"#,
        ),
        ("POST /v1/models/junk:predict", "{}", 404, r#"{"error":"no such model"}"#),
    ];
    for (line, body, status, answer) in cases {
        let response = fetch(server.address, line, body).await;
        assert_eq!((response.status().as_u16(), response.body().as_str()), (status, answer));
    }
    let events =
        fetch(server.address, "POST /v1/generate", r#"{"tokens":3,"interval_ms":100}"#).await;
    assert_eq!(events.headers()["content-type"], "text/event-stream");
    assert_eq!(events.body().matches("data: ").count(), 3);

    let scrape = scrape(server.address).await;
    scrape
        .has(REQUESTS, "route=/v1/models/{model}:predict zone=a", 5)
        .has(REQUESTS, "model=half_plus_two signature=serving_default status=200", 2)
        .has(REQUESTS, "model=half_plus_two signature=_OTHER status=400", 1)
        .has(REQUESTS, "model=_OTHER status=404", 1)
        .has(
            "model_runtime_seconds_bucket",
            "model=half_plus_two signature=double zone=a le=+Inf",
            1,
        )
        .has("http_time_to_first_token_seconds_count", "route=/v1/generate", 1);
    assert!(scrape.sum("http_request_duration_seconds_sum", "route=/v1/generate") >= 0.299);
}

#[tokio::test]
async fn the_model_server_counts_tokens_running_requests_and_error_types() {
    let server = Example::start(&build_example("model_server"), None).unwrap();
    fetch(server.address, "POST /v1/generate", r#"{"tokens":3}"#).await;
    fetch(server.address, "POST /v1/generate", r#"{"tokens":3,"model":"junk"}"#).await;
    fetch(server.address, "POST /v1/generate", r#"{"tokens":10001}"#).await;
    fetch(server.address, "POST /v1/generate", "{").await;
    let mut client = Client::connect(server.address, Protocol::Http1).await;
    let slow = call("POST /v1/generate").body(r#"{"tokens":1,"interval_ms":60000}"#);
    let _running = client.start(slow.0).await.unwrap();

    scrape(server.address)
        .await
        .has("http_output_tokens_total", "model=half_plus_two", 3)
        .has("http_time_between_tokens_seconds_count", "model=half_plus_two", 2)
        .has(IN_FLIGHT, "route=/v1/generate model=half_plus_two", 1)
        .has(IN_FLIGHT, "", 1)
        .has(REQUESTS, "status=200 error_type=", 1)
        .has(REQUESTS, "status=404 error_type=no_model model=_OTHER", 1)
        .has(REQUESTS, "status=400 error_type=too_long model=half_plus_two", 1)
        .has(REQUESTS, "status=400 error_type=bad_json model=", 1);
}

#[tokio::test]
async fn the_model_server_loads_and_unloads_a_model() {
    let server = Example::start(&build_example("model_server"), None).unwrap();
    let status = async |line| fetch(server.address, line, r#"{"instances":[2]}"#).await.status();
    let predict = "POST /v1/models/half_plus_three:predict";
    let (load, unload) =
        ("PUT /v1/repository/half_plus_three", "DELETE /v1/repository/half_plus_three");
    assert_eq!([status(predict).await, status("PUT /v1/repository/junk").await], [404; 2]);
    for _ in 0..2 {
        assert_eq!([status(load).await, status(predict).await, status(unload).await], [200; 3]);
        assert_eq!([status(predict).await, status(unload).await], [404; 2]);
    }
    let scrape = scrape(server.address).await;
    scrape
        .has("model_runtime_seconds_count", "model=half_plus_three signature=serving_default", 2)
        .has(REQUESTS, "model=half_plus_three", 2)
        .has(REQUESTS, "model=_OTHER status=404", 3)
        .has(OVERFLOW, "label=model reason=retired", 2);
    assert_eq!(scrape.count("model_load_seconds", "model=half_plus_three"), 1);
}

#[tokio::test]
async fn both_examples_compress_their_scrapes() {
    use http_body_util::BodyExt;

    for name in ["quickstart", "model_server"] {
        let app = Example::start(&build_example(name), None).unwrap();
        let mut client = Client::connect(app.address, Protocol::Http1).await;
        let request = call("GET /metrics").header("accept-encoding", "gzip");
        let response = client.start(request.0).await.unwrap();
        assert_eq!(response.headers()["content-encoding"], "gzip");
        let packed = response.into_body().collect().await.unwrap().to_bytes();
        let text = std::io::read_to_string(flate2::read::GzDecoder::new(&*packed)).unwrap();
        Scrape::parse(text).has("http_metrics_label_sets_limit", "", 5_000);
    }
}
