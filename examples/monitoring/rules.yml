# Objectives are set in the app and read here as data. docs/monitoring.md explains each alert.
groups:
  - name: tower-meter
    interval: 1m # Sums over time below rely on it: each request is in five samples.
    rules:
      - record: signature:http_outcomes:increase5m
        expr: sum by (cluster, namespace, job, route, model, signature, outcome) (increase(http_request_outcomes_total[5m]))
      # A place is a signature, a model, a route or the whole job. A label that it lacks means "all of them".
      - record: place:http_outcomes:increase5m
        expr: |
          signature:http_outcomes:increase5m{signature!=""}
          or sum without (signature) (signature:http_outcomes:increase5m{model!=""})
          or sum without (signature, model) (signature:http_outcomes:increase5m)
          or sum without (signature, model, route) (signature:http_outcomes:increase5m)
      - record: place:http_served:increase5m
        expr: sum without (outcome) (place:http_outcomes:increase5m{outcome!="rejected"})
      - record: place:http_budget:ratio # The whole job has its loosest route's.
        expr: |
          max by (cluster, namespace, job, route, outcome) (http_request_budget_ratio)
          or max by (cluster, namespace, job, outcome) (http_request_budget_ratio)
      # A burn rate is the share of requests that were `failed`, or `slow`, over the share allowed.
      - record: place:http_spent:increase5m
        expr: place:http_outcomes:increase5m / ignoring (model, signature) group_left clamp_min(place:http_budget:ratio, 1e-9)
      - record: place:http_burn:5m
        expr: place:http_spent:increase5m / ignoring (outcome) group_left place:http_served:increase5m
      - record: place:http_burn:30m
        expr: sum_over_time(place:http_spent:increase5m[30m]) / ignoring (outcome) group_left sum_over_time(place:http_served:increase5m[30m])
      - record: place:http_burn:1h
        expr: sum_over_time(place:http_spent:increase5m[1h]) / ignoring (outcome) group_left sum_over_time(place:http_served:increase5m[1h])
      - record: place:http_burn:6h
        expr: sum_over_time(place:http_spent:increase5m[6h]) / ignoring (outcome) group_left sum_over_time(place:http_served:increase5m[6h])
      - record: place:http_burn:3d
        expr: sum_over_time(place:http_spent:increase5m[3d]) / ignoring (outcome) group_left sum_over_time(place:http_served:increase5m[3d])
      # A loose objective cannot burn 14.4 times too fast, so 90% counts too. It takes ten requests in the hour.
      - record: place:http_burn:fast
        expr: |
          (place:http_burn:1h > 14.4 and place:http_burn:5m > 14.4
            or place:http_burn:6h > 6 and place:http_burn:30m > 6
            or place:http_burn:30m > ignoring (model, signature) group_left 0.9 / (place:http_budget:ratio < 0.9))
          and sum_over_time(place:http_outcomes:increase5m{outcome=~"failed|slow"}[1h]) / 5 >= 10
      # The most stalled at once in the last minute. Strays do not count: under 1% of requests, and none has waited 90 s.
      - record: route:http_stalled:sum
        expr: |
          sum by (cluster, namespace, job, route) (max_over_time(http_requests_stalled[70s])) > 0 unless (
            sum by (cluster, namespace, job, route) (max_over_time(http_requests_stalled[70s])) < 0.01 * place:http_served:increase5m
            and max by (cluster, namespace, job, route) (http_request_longest_wait_seconds) < 90)
      - record: instance:http_outcomes:increase5m
        expr: sum by (cluster, namespace, job, instance, outcome) (increase(http_request_outcomes_total{outcome!="rejected"}[5m]))
      - record: instance:http_outcomes:ratio5m
        expr: instance:http_outcomes:increase5m / ignoring (outcome) group_left sum without (outcome) (instance:http_outcomes:increase5m)
      # 1 for a target that has the layer, and 0 for one that had it and now fails most of its scrapes.
      - record: instance:http_target:up
        expr: |
          group by (cluster, namespace, job, instance) (http_metrics_label_sets_limit)
          or 0 * last_over_time(instance:http_target:up[1d]) and on (job, instance) (up == 0 and avg_over_time(up[5m]) < 0.5)

      - alert: HttpErrorRatioHigh
        expr: place:http_burn:fast{outcome="failed"}
        for: 2m
        keep_firing_for: 5m
        labels: {severity: page}
        annotations:
          summary: '{{ $labels.job }} {{ $labels.route }} {{ $labels.model }} {{ $labels.signature }}: failures, burn rate {{ humanize $value }}'
          runbook_url: docs/monitoring.md#httperrorratiohigh
      - alert: HttpLatencyHigh
        expr: place:http_burn:fast{outcome="slow"}
        for: 2m
        keep_firing_for: 5m
        labels: {severity: page}
        annotations:
          summary: '{{ $labels.job }} {{ $labels.route }} {{ $labels.model }} {{ $labels.signature }}: slow, burn rate {{ humanize $value }}'
          runbook_url: docs/monitoring.md#httplatencyhigh
      - alert: HttpRequestsHang
        expr: route:http_stalled:sum and ignoring (route) sum without (route) (route:http_stalled:sum) >= 3
        for: 2m
        keep_firing_for: 5m
        labels: {severity: page}
        annotations:
          summary: '{{ $labels.job }} {{ $labels.route }}: {{ $value }} stalled, with no answer or no next token'
          runbook_url: docs/monitoring.md#httprequestshang
      - alert: HttpClientsGiveUp
        expr: (place:http_outcomes:increase5m{outcome="abandoned"} >= 10) / ignoring (outcome) place:http_served:increase5m > 0.8
        for: 2m
        keep_firing_for: 5m
        labels: {severity: page}
        annotations:
          summary: '{{ $labels.job }} {{ $labels.route }} {{ $labels.model }} {{ $labels.signature }}: most clients leave unanswered'
          runbook_url: docs/monitoring.md#httpclientsgiveup
      - alert: HttpReplicaFailing
        expr: |
          instance:http_outcomes:ratio5m{outcome="failed"} > 0.25 and instance:http_outcomes:increase5m >= 10
          and ignoring (instance) min without (instance) (instance:http_outcomes:ratio5m) < 0.1
        for: 5m
        labels: {severity: page}
        annotations:
          summary: '{{ $labels.job }} {{ $labels.instance }}: {{ $value | humanizePercentage }} of requests fail'
          runbook_url: docs/monitoring.md#httpreplicafailing
      - alert: HttpTargetDown
        expr: |
          avg without (instance) (instance:http_target:up) < 0.75
          or 0 * group without (instance) (last_over_time(instance:http_target:up[1d]))
            unless group without (instance) (last_over_time(instance:http_target:up[3m]))
        for: 2m
        keep_firing_for: 5m
        labels: {severity: page}
        annotations:
          summary: '{{ $labels.job }}: {{ $value | humanizePercentage }} of replicas answer'
          runbook_url: docs/monitoring.md#httptargetdown

      - alert: HttpErrorBudgetBurning
        expr: place:http_burn:3d > 1 and place:http_burn:6h > 1 and sum_over_time(place:http_outcomes:increase5m[6h]) / 5 >= 10
        for: 1h
        labels: {severity: ticket}
        annotations: {summary: The budget will not last, runbook_url: 'docs/monitoring.md#httperrorbudgetburning'}
      - alert: HttpRequestsRejected
        expr: |
          place:http_outcomes:increase5m{outcome="rejected", route!="", model="", signature=""} >= 10
          and ignoring (outcome) (max_over_time(place:http_served:increase5m[1d]) >= 10 unless place:http_served:increase5m > 0)
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: Every request is rejected, runbook_url: 'docs/monitoring.md#httprequestsrejected'}
      - alert: HttpTrafficStopped
        expr: |
          max_over_time(place:http_served:increase5m{route=""}[1d]) >= 10 and max without (instance) (instance:http_target:up) == 1
          unless place:http_served:increase5m > 0
        for: 30m
        labels: {severity: ticket}
        annotations: {summary: The job is up but serves nothing, runbook_url: 'docs/monitoring.md#httptrafficstopped'}
      - alert: HttpObjectiveMissing
        expr: |
          count without (instance) (instance:http_target:up and on (cluster, namespace, job, instance) http_requests_total > 0
            unless on (cluster, namespace, job, instance) http_request_budget_ratio)
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: Replicas have no objective, runbook_url: 'docs/monitoring.md#httpobjectivemissing'}
      - alert: HttpLabelsLost
        expr: |
          group by (cluster, namespace, job, label) (increase(http_metrics_overflow_served_total{reason="own_share"}[1h]) > 0
            or http_metrics_overflow_served_total{reason="own_share"} > 0 unless last_over_time(http_metrics_overflow_served_total[1h] offset 1h))
        labels: {severity: ticket}
        annotations: {summary: Real traffic lost a label, runbook_url: 'docs/monitoring.md#httplabelslost'}
      - alert: HttpLabelBudgetNearlyUsed
        expr: max by (cluster, namespace, job) (http_metrics_label_sets / http_metrics_label_sets_limit) > 0.8
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: The label budget is nearly used, runbook_url: 'docs/monitoring.md#httplabelbudgetnearlyused'}
      - alert: HttpAppMetricsRefused
        expr: group by (cluster, namespace, job, reason) (http_metrics_app_refused_total > 0)
        labels: {severity: ticket}
        annotations: {summary: A metric of the app is refused, runbook_url: 'docs/monitoring.md#httpappmetricsrefused'}
