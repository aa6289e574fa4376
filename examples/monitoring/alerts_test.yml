# promtool test rules alerts_test.yml
#
# A start for tests of your own changes. A target needs http_metrics_label_sets_limit to be seen.
rule_files:
  - recording.yml
  - alerts.yml

group_eval_order:
  - tower-meter-recording
  - tower-meter-burn-rates
  - tower-meter-alerts

tests:
  - name: errors add up across replicas and a scan does not water them down
    interval: 1m
    input_series:
      - series: http_requests_total{job="app", instance="a", route="/p", status="200"}
        values: 0+540x20
      - series: http_requests_total{job="app", instance="b", route="/p", status="503"}
        values: 0+60x20
      - series: http_requests_total{job="app", instance="a", route="/p", status="405"}
        values: 0+60000x20
      - series: http_metrics_label_sets_limit{job="app", instance="a"}
        values: 5000+0x20
      - series: http_metrics_label_sets_limit{job="app", instance="b"}
        values: 5000+0x20
    promql_expr_test:
      - eval_time: 3m
        expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 15m
        expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        exp_samples:
          - labels: '{alertname="HttpErrorRatioHigh", severity="page"}'
            value: 1
      - eval_time: 15m
        expr: round(100 * job_route:http_requests_failed:ratio_rate5m)
        exp_samples:
          - labels: '{job="app", route="/p"}'
            value: 10

  - name: failed streams, gRPC errors and folded requests are errors too
    interval: 1m
    input_series:
      - series: http_requests_total{job="app", route="/stream", status="200"}
        values: 0+60x20
      - series: http_requests_incomplete_total{job="app", route="/stream", status="200", reason="error"}
        values: 0+15x20
      - series: http_requests_incomplete_total{job="app", route="/stream", status="200", reason="panic"}
        values: 0+15x20
      - series: http_requests_total{job="app", route="/rpc", status="200", grpc_status="13"}
        values: 0+15x20
      - series: http_requests_incomplete_total{job="app", route="/rpc", status="200", grpc_status="13", reason="error"}
        values: 0+15x20
      - series: http_requests_total{job="app", route="/rpc", status="200", grpc_status="5"}
        values: 0+45x20
      - series: http_requests_total{job="app", route="_OTHER", method="_OTHER", status="500"}
        values: 0+60x20
      - series: http_metrics_label_sets_limit{job="app"}
        values: 5000+0x20
    promql_expr_test:
      - eval_time: 15m
        expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        exp_samples:
          - labels: '{alertname="HttpErrorRatioHigh", severity="page"}'
            value: 1
      - eval_time: 15m
        expr: round(100 * job_route:http_requests_failed:ratio_rate5m)
        exp_samples:
          - labels: '{job="app", route="/stream"}'
            value: 50
          - labels: '{job="app", route="/rpc"}'
            value: 100
          - labels: '{job="app", route="_OTHER"}'
            value: 100

  - name: a slow route alerts and a long stream that starts promptly does not
    interval: 1m
    input_series:
      - series: http_requests_total{job="app", route="/slow", status="200"}
        values: 0+60x20
      - series: http_request_duration_seconds_bucket{job="app", route="/slow", status="200", le="2.5"}
        values: 0+50x20
      - series: http_request_duration_seconds_bucket{job="app", route="/slow", status="200", le="5"}
        values: 0+60x20
      - series: http_request_duration_seconds_bucket{job="app", route="/slow", status="200", le="+Inf"}
        values: 0+60x20
      - series: http_requests_total{job="app", route="/stream", status="200"}
        values: 0+60x20
      - series: http_request_duration_seconds_bucket{job="app", route="/stream", status="200", le="60"}
        values: 0+0x20
      - series: http_request_duration_seconds_bucket{job="app", route="/stream", status="200", le="+Inf"}
        values: 0+60x20
      - series: http_time_to_first_byte_seconds_bucket{job="app", route="/stream", status="200", le="0.5"}
        values: 0+60x20
      - series: http_time_to_first_byte_seconds_bucket{job="app", route="/stream", status="200", le="+Inf"}
        values: 0+60x20
      - series: http_request_duration_seconds_count{job="app", route="/slow", status="200"}
        values: 0+60x20
      - series: http_request_duration_seconds_count{job="app", route="/stream", status="200"}
        values: 0+60x20
      - series: http_time_to_first_byte_seconds_count{job="app", route="/stream", status="200"}
        values: 0+60x20
      - series: http_metrics_label_sets_limit{job="app"}
        values: 5000+0x20
    promql_expr_test:
      - eval_time: 18m
        expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        exp_samples:
          - labels: '{alertname="HttpLatencyHigh", severity="page"}'
            value: 1
      - eval_time: 18m
        expr: group by (route) (series:http_symptom:count)
        exp_samples:
          - labels: '{route="/slow"}'
            value: 1
      - eval_time: 18m
        expr: group by (route) (job_route:http_request_wait_seconds:p99_rate5m > 2.5)
        exp_samples:
          - labels: '{route="/slow"}'
            value: 1

  - name: hang-ups and a filling budget open tickets
    interval: 1m
    input_series:
      - series: http_requests_total{job="app", instance="a", route="/p", status="200"}
        values: 0+60x20
      - series: http_requests_total{job="app", instance="a", route="/p", status="499"}
        values: 0+60x20
      - series: http_requests_incomplete_total{job="app", instance="a", route="/p", status="499", reason="cancelled"}
        values: 0+60x20
      - series: http_request_duration_seconds_bucket{job="app", instance="a", route="/p", status="499", le="1"}
        values: 0+0x20
      - series: http_request_duration_seconds_count{job="app", instance="a", route="/p", status="499"}
        values: 0+60x20
      - series: http_metrics_label_sets{job="app", instance="a"}
        values: 4500+0x20
      - series: http_metrics_label_sets_limit{job="app", instance="a"}
        values: 5000+0x20
    alert_rule_test:
      - eval_time: 18m
        alertname: HttpCancellationsHigh
        exp_alerts:
          - exp_labels: {severity: ticket, job: app, route: /p}
            exp_annotations:
              summary: Clients abandon 50% of requests to /p
              description: They waited over a second first. Compare their timeouts with the route's latency.
      - eval_time: 18m
        alertname: HttpLabelBudgetNearlyUsed
        exp_alerts:
          - exp_labels: {severity: ticket, job: app, instance: a}
            exp_annotations: {summary: 90% of the label budget is used; raise max_label_sets}
    promql_expr_test:
      - eval_time: 18m
        expr: job_route:http_requests_cancelled:ratio_rate5m
        exp_samples:
          - labels: 'job_route:http_requests_cancelled:ratio_rate5m{job="app", route="/p"}'
            value: 0.5

  - name: a scanner alone raises no alert
    interval: 1m
    input_series:
      - series: http_requests_total{job="app", route="/p", status="200"}
        values: 0+60x30
      - series: http_requests_total{job="app", route="/p", status="405", method="_OTHER"}
        values: 0+6000x30
      - series: http_requests_total{job="app", route="/p", status="501", method="_OTHER"}
        values: 0+6000x30
      - series: http_request_duration_seconds_bucket{job="app", route="/p", status="408", le="10"}
        values: 0+0x30
      - series: http_request_duration_seconds_bucket{job="app", route="/p", status="408", le="+Inf"}
        values: 0+6000x30
      - series: http_requests_total{job="app", route="_UNMATCHED", status="404"}
        values: 0+60000x30
      - series: http_requests_total{job="app", route="_UNMATCHED", status="502"}
        values: 0+6000x30
      - series: http_requests_total{job="app", route="_UNMATCHED", status="499"}
        values: 0+6000x30
      - series: http_requests_incomplete_total{job="app", route="_UNMATCHED", status="499", reason="cancelled"}
        values: 0+6000x30
      - series: http_metrics_overflow_total{job="app", label="signature", reason="budget"}
        values: 0+6000x30
      - series: http_metrics_label_sets{job="app"}
        values: 2520+0x30
      - series: http_metrics_label_sets_limit{job="app"}
        values: 5000+0x30
    promql_expr_test:
      - eval_time: 25m
        expr: ALERTS
        exp_samples: []
      - eval_time: 25m
        expr: job_route:http_requests_served:rate5m
        exp_samples:
          - labels: job_route:http_requests_served:rate5m{job="app", route="/p"}
            value: 1
