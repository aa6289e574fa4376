# The first rules find symptoms. Each series of series:http_symptom:count is a place that shows one,
# with the requests or targets affected as its value. The pages then sum them up by job.
groups:
  - name: tower-meter-alerts
    rules:
      # Unreachable for two minutes, restarted three times in 15, or the whole job is gone.
      - record: series:http_symptom:count
        labels: {symptom: down}
        expr: |
          label_replace(
            group by (job, instance) (
              resets(http_requests_total[15m]) >= 3 or changes(job_instance:http_target:up[15m]) >= 5
            ) and job_instance:http_target:up,
            "state", "restarting", "", ""
          )
          or on (job, instance) label_replace(
            group by (job, instance) (max_over_time(job_instance:http_target:up[2m]) == 0)
              and job_instance:http_target:up,
            "state", "unreachable", "", ""
          )
          or on (job) label_replace(
            group by (job) (last_over_time(job_instance:http_target:up[1d]))
              unless on (job) last_over_time(http_metrics_label_sets_limit[3m]),
            "state", "missing", "", ""
          )

      - record: job:http_hang_ups_at_once:increase5m
        expr: |
          sum by (job) (series:http_requests:increase5m{status="499"})
          - sum by (job) (job_route:http_requests_abandoned:increase5m)

      # Where hang-ups have risen, half of the answers are lost, or half as many as hung up after a
      # wait. Or four fifths of a route's answers have given way to rejections. And the loss is more
      # than chance: three standard deviations, or nine tenths of at least four.
      - record: grain:http_answers_displaced:increase5m
        expr: |
          grain:http_answers_due:increase5m and on (job, grain, outcome) (
            (
              job_grain:http_answers_lost:increase5m{outcome="unanswered"} > 0.5 * job_grain:http_answers_due:increase5m
              or job_grain:http_answers_lost:increase5m{outcome="unanswered"} > 0.5 * sum by (job, grain, outcome) (
                grain:http_outcomes_excess:increase5m and grain:http_answers_due:increase5m
              ) unless on (job) job:http_hang_ups_at_once:increase5m
                > 0.5 * sum by (job) (series:http_outcomes:increase5m{outcome="unanswered"})
              or job_grain:http_answers_lost:increase5m{grain!="labels"} > 0.8 * job_grain:http_answers_due:increase5m
            ) and (
              job_grain:http_answers_lost:increase5m > 3 * sqrt(job_grain:http_answers_due:increase5m)
              or job_grain:http_answers_lost:increase5m > 0.9 * (job_grain:http_answers_due:increase5m >= 4)
            )
          )

      - record: series:http_answers_displaced:increase5m
        expr: |
          series:http_outcomes:increase5m and ignoring (instance, pod, status, grpc_status, grain)
            grain:http_answers_displaced:increase5m{grain="labels"}
          or series:http_outcomes:increase5m and on (job, instance, route, outcome)
            grain:http_answers_displaced:increase5m{grain="replica"}
          or series:http_outcomes:increase5m and on (job, route, outcome)
            grain:http_answers_displaced:increase5m{grain="route"}

      # Requests end unanswered, five more are stuck than 15 minutes ago, or open streams have
      # stopped giving tokens.
      - record: series:http_symptom:count
        labels: {symptom: hang}
        expr: |
          sum without (outcome) (series:http_answers_displaced:increase5m{outcome="unanswered"})
          or label_replace(
            job_instance_route:http_requests_stuck:min2m and on (job) (
              sum by (job) (
                job_instance_route:http_requests_stuck:min2m - job_instance_route:http_requests_stuck:min2m offset 15m
                or job_instance_route:http_requests_stuck:min2m
              ) >= 5
              or sum by (job) (job_instance_route:http_requests_stuck:min2m) >= 5
                and on (job) ALERTS{alertstate="firing", symptom="hang"}
            ),
            "state", "waiting", "", ""
          )
          or label_replace(
            min_over_time(job_instance_route:http_streams_open:sum[3m]) >= 3
              and sum by (job, instance, route) (increase(http_output_tokens_total[3m])) == 0
              and sum by (job, instance, route) (increase(http_output_tokens_total[6h])) > 0,
            "state", "no tokens", "", ""
          )

      # A route or the whole job burns its budget fast, in a long window and still in a short one.
      # It takes ten failures, so that a few on a quiet route wake no one.
      - record: scope:http_error_budget:burning
        expr: |
          scope:http_error_budget:burn_rate5m > 30
            and scope:http_requests_failed:increase5m >= 10
          or scope:http_error_budget:burn_rate5m > 14.4
            and scope:http_error_budget:burn_rate1h > 14.4
            and 12 * avg_over_time(scope:http_requests_failed:increase5m[1h]) >= 10
          or scope:http_error_budget:burn_rate5m > 6
            and scope:http_error_budget:burn_rate30m > 6
            and scope:http_error_budget:burn_rate6h > 6
            and 6 * avg_over_time(scope:http_requests_failed:increase5m[30m]) >= 10

      # A slice that fails, by whatever label, is made of label sets that fail. Summing those finds
      # it without naming the label, however thinly it is spread.
      - record: series:http_requests_mostly_failed:increase5m
        expr: |
          series:http_requests_failed:increase5m and ignoring (status, grpc_status) (
            sum without (status, grpc_status) (series:http_requests_failed:increase5m)
            >= 0.5 * sum without (status, grpc_status) (series:http_requests_served:increase5m)
          )

      - record: series:http_requests_mostly_slow:increase5m
        expr: |
          series:http_requests_slow_served:increase5m and ignoring (status, grpc_status) (
            sum without (status, grpc_status) (series:http_requests_slow_served:increase5m)
            >= 0.5 * sum without (status, grpc_status) (series:http_requests_served:increase5m)
          )

      # How many such requests make a symptom. Among many label sets, some lose their only request
      # by chance, so the bar rises with them. Once it is passed it drops, to ride out a lull.
      - record: job:http_label_sets_active:count
        expr: count by (job) (series:http_requests_served:increase5m > 0)

      - record: job:http_slice_requests:minimum
        expr: |
          1.5 * group by (job) (ALERTS{symptom=~"errors|latency"})
          or 3 * group by (job) (job:http_label_sets_active:count)

      - record: series:http_symptom:count
        labels: {symptom: errors}
        expr: |
          series:http_requests_failed:increase5m and on (job, route) scope:http_error_budget:burning
          or series:http_requests_failed:increase5m and on (job) scope:http_error_budget:burning{route=""}
          or series:http_requests_mostly_failed:increase5m and on (job) (
            sum by (job) (series:http_requests_mostly_failed:increase5m)
            > job:http_slice_requests:minimum + 3 * job:http_error_budget:ratio * job:http_label_sets_active:count
          )

      - record: series:http_symptom:count
        labels: {symptom: rejections}
        expr: sum without (outcome) (series:http_answers_displaced:increase5m{outcome="rejected"})

      # Ten slow requests are over 1% of a route's or the job's, or a slice is mostly slow.
      - record: scope:http_requests_slow:over_limit
        expr: (scope:http_requests_slow:increase5m >= 10) > 0.01 * scope:http_requests_served:increase5m

      - record: series:http_symptom:count
        labels: {symptom: latency}
        expr: |
          series:http_requests_slow_served:increase5m and on (job, route) scope:http_requests_slow:over_limit
          or series:http_requests_slow_served:increase5m and on (job) scope:http_requests_slow:over_limit{route=""}
          or series:http_requests_mostly_slow:increase5m and on (job) (
            sum by (job) (series:http_requests_mostly_slow:increase5m)
            > job:http_slice_requests:minimum + 0.02 * job:http_label_sets_active:count
          )

      # Routes that have lost 95% of their answers, and had been steady for too long to be a batch.
      - record: job_route:http_answers_stopped:usual5m
        expr: |
          sum by (job, route) (
            grain:http_outcomes:usual5m{grain="route", outcome="answered"} and (
              min_over_time(grain:http_outcomes:increase5m{grain="route"}[35m] offset 15m) > 0
                and grain:http_outcomes:increase5m{grain="route"} offset 50m
              or grain:http_outcomes:usual5m{grain="route"} and on (job, route) job_route:http_answers_stopped:usual5m
            )
            unless grain:http_outcomes:increase5m{grain="route"} > 0.05 * grain:http_outcomes:usual5m
          )

      # They gave most of the job's answers, and 20 in five minutes. Going by route keeps health
      # checks from hiding it.
      - record: series:http_symptom:count
        labels: {symptom: no traffic}
        expr: |
          job_route:http_answers_stopped:usual5m
          and on (job) (sum by (job) (job_route:http_answers_stopped:usual5m) >= 20)
            > 0.5 * sum by (job) (grain:http_outcomes:usual5m{grain="route", outcome="answered"})

      # A job has one of these six pages at a time: the first to fire holds the others back. Those
      # that name a cause have the shorter `for`, so that they win over their effects.
      - alert: HttpTargetDown
        expr: |
          sum by (job, symptom) (series:http_symptom:count{symptom="down"})
          unless on (job) ALERTS{alertstate="firing", symptom!~"down|"}
        for: 2m
        keep_firing_for: 5m
        labels: {severity: page}
        annotations:
          # Names each label value that four fifths of the affected requests or targets share.
          summary: &summary >-
            {{ $all := printf "series:http_symptom:count{job=%q,symptom=%q" $labels.job $labels.symptom -}}
            {{ $labels.job }}: {{ $labels.symptom }}
            {{- range query (printf "count(group by (route) (%s,route!=''})) > 1" $all) }} on {{ .Value }} routes{{ end }}
            {{- range query (printf "count(group by (instance) (%s,instance!=''})) > 1" $all) }} on {{ .Value }} replicas{{ end }}
            {{- range query (printf "topk(1, sum without (job, symptom) (%s}))" $all) }}
            {{- range $name, $value := .Labels }}
            {{- if query (printf "sum(%s,%s=%q}) > 0.8 * sum(%s})" $all $name $value $all) }}, {{ $name }}={{ $value }}{{ end }}
            {{- end }}{{ end }}
          description: >-
            Look first at the process's exit status and last log lines, then at the latest
            deployment. If the state is missing, no target of the job exposes the layer's metrics:
            check service discovery.

      - alert: HttpRequestsHang
        expr: |
          sum by (job, symptom) (series:http_symptom:count{symptom="hang"})
          unless on (job) ALERTS{alertstate="firing", symptom!~"hang|"}
        for: 6m
        keep_firing_for: 5m
        labels: {severity: page}
        annotations:
          summary: *summary
          description: >-
            Requests pile up, or end with no answer. Look first at what these handlers wait for: a
            backend, a lock, a pool or the model's queue. The panel "Waiting and streaming" shows
            when it began.

      - alert: HttpErrorRatioHigh
        expr: |
          sum by (job, symptom) (series:http_symptom:count{symptom="errors"})
          unless on (job) ALERTS{alertstate="firing", symptom!~"errors|"}
        for: 7m
        keep_firing_for: 10m
        labels: {severity: page}
        annotations:
          summary: *summary
          description: >-
            The error budget burns fast, or a slice mostly fails. Look first at the logs of these
            requests, then at what was last deployed or loaded. A 503 or 504 may be a timeout around
            a hang; a 200 is a stream that broke or a failed gRPC call.

      - alert: HttpRequestsRejected
        expr: |
          sum by (job, symptom) (series:http_symptom:count{symptom="rejections"})
          unless on (job) ALERTS{alertstate="firing", symptom!~"rejections|"}
        for: 7m
        keep_firing_for: 5m
        labels: {severity: page}
        annotations:
          summary: *summary
          description: >-
            Rejections have replaced a route's usual answers. Look first at what gives this status:
            credentials for 401 and 403, a model that is not loaded for 404, a limiter for 429.

      - alert: HttpLatencyHigh
        expr: |
          sum by (job, symptom) (series:http_symptom:count{symptom="latency"})
          unless on (job) ALERTS{alertstate="firing", symptom!~"latency|"}
        for: 9m
        keep_firing_for: 5m
        labels: {severity: page}
        annotations:
          summary: *summary
          description: >-
            Requests wait over 2.5 s for their answer, or for its first byte. Look first at "Request
            rate" for more load, then at an exemplar's trace in "Latency".

      - alert: HttpTrafficStopped
        expr: |
          sum by (job, symptom) (series:http_symptom:count{symptom="no traffic"})
          unless on (job) ALERTS{alertstate="firing", symptom!~"no traffic|"}
        for: 8m
        keep_firing_for: 5m
        labels: {severity: page}
        annotations:
          summary: *summary
          description: >-
            The process is up, but its usual requests do not arrive. Look first at what is in front
            of it: the load balancer, DNS, certificates and the callers. If 404s have risen, a
            deployment has lost a route.

      - record: place:http_symptom:count
        expr: |
          sum by (job, route) (series:http_symptom:count{route!=""})
          or sum by (job, instance) (series:http_symptom:count)

      # A route is five times worse than it was, or a replica that had no symptom is down.
      - record: place:http_symptom:new
        expr: |
          place:http_symptom:count{route!=""} >= 10
            unless place:http_symptom:count < 5 * max_over_time(place:http_symptom:count[1h] offset 10m)
          or sum by (job, instance) (series:http_symptom:count{symptom="down"})
            unless last_over_time(place:http_symptom:count[1h] offset 10m)

      # So that a page that stands, or is silenced, does not hide the next incident.
      - alert: HttpIncidentSpreading
        expr: |
          count by (job) (place:http_symptom:new)
          and on (job) (ALERTS{alertstate="firing", symptom!=""} and ALERTS offset 12m)
        for: 6m
        keep_firing_for: 30m
        labels: {severity: page}
        annotations:
          summary: >-
            {{ $labels.job }}: new trouble
            {{- range query (printf "topk(3, place:http_symptom:new{job=%q})" $labels.job) }},
            {{ or .Labels.route .Labels.instance "every target" }}{{ end }}
          description: >-
            This was healthy, or far better, when the job's other page began. Look first at the query
            series:http_symptom:count, which lists every symptom and its place.

      - alert: HttpErrorBudgetBurning
        expr: |
          max by (job) (
            scope:http_error_budget:burn_rate3d > 1
            and scope:http_error_budget:burn_rate6h > 1
            and scope:http_error_budget:burn_rate30m > 1
            and 6 * avg_over_time(scope:http_requests_failed:increase5m[30m]) >= 5
          )
          unless on (job) last_over_time(ALERTS{alertstate="firing", symptom!=""}[1h])
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: '{{ $labels.job }}: errors use the budget {{ $value | printf "%.1f" }} times as fast as it allows'
          description: The query scope:http_error_budget:burn_rate6h > 1 lists the routes.

      - alert: HttpCancellationsHigh
        expr: |
          (job_route:http_requests_abandoned:increase5m >= 10)
            / (job_route:http_requests_abandoned:increase5m + (scope:http_requests_served:increase5m > 0)) > 0.2
          unless on (job) ALERTS{alertstate="firing", symptom!=""}
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "Clients abandon {{ $value | humanizePercentage }} of requests to {{ $labels.route }}"
          description: They waited over a second first. Compare their timeouts with the route's latency.

      # The other reasons are left out, because a scanner can cause them.
      - alert: HttpLabelsLost
        expr: |
          group by (job) (
            increase(http_metrics_overflow_served_total{reason="own_share"}[1h]) > 0
            or http_metrics_overflow_served_total{reason="own_share"}
              unless last_over_time(http_metrics_overflow_served_total[1h] offset 1h)
          )
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.job }}: the app's own traffic does not fit the label budget"
          description: Raise max_label_sets, retire values, or give the histograms fewer labels.

      - alert: HttpLabelBudgetNearlyUsed
        expr: |
          http_metrics_label_sets / http_metrics_label_sets_limit > 0.8
          unless on (job) ALERTS{alertname="HttpLabelsLost"}
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the label budget is used; raise max_label_sets"

      - alert: HttpAppMetricsRefused
        expr: group by (job, reason) (http_metrics_app_refused_total > 0)
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.job }}: one of the app's metrics is refused ({{ $labels.reason }})"
          description: It would spoil the scrape, so it is not exposed. Rename it or its label.
