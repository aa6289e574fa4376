# Alerts for services that use tower-meter. docs/monitoring.md has the set-up and the runbook.
#
# Each app declares its objectives in code and exposes them, so no rule names a service.
# These words have one meaning throughout:
#
#   scope    What an alert is about: a signature, a model, a route or a whole job. A scope that
#            lacks one of those labels covers all of its values.
#            Rules that start with `route:` mostly have a series for the whole job too.
#   served   Every request but the `rejected` ones, which are the client's mistake.
#   bad      Served, and `failed`, `slow` or `abandoned`. The label `outcome` says which.
#   ratio    A number of requests, divided by those that were served.
#   allowed  The ratio that an objective lets be `failed`, or `slow`: its error budget.
#   burn     The bad ratio, divided by the allowed one. At 1 the error budget just lasts.
#
# A rule whose name ends in a statement, such as `:burns_fast`, has a series only while that is true.
# `a and b` keeps the value of `a`, so an alert's first line is the number in its summary.
#
# Keep each group's interval at one minute. The rules count their own samples as minutes, and
# `60 * sum_over_time(a rate)` as requests.
groups:
  - name: tower-meter-requests
    interval: 1m
    rules:
      # ---- Requests a second

      # Two minutes show soon when trouble starts and stops. The ten seconds allow for a late scrape,
      # and the five minutes for a missed one.
      - record: signature:http_outcomes:rate2m
        expr: |
          sum by (cluster, namespace, job, route, model, signature, outcome) (
            rate(http_request_outcomes_total[130s]) or rate(http_request_outcomes_total[5m])
          )

      # Each route, and the whole job.
      - record: route:http_outcomes:rate2m
        expr: |
          sum without (signature, model) (signature:http_outcomes:rate2m)
          or sum without (signature, model, route) (signature:http_outcomes:rate2m)

      # Each signature and model too. This rule and the next two leave out zeros, so they have a
      # sample only in a minute that had such requests.
      - record: scope:http_outcomes:rate2m
        expr: |
          signature:http_outcomes:rate2m{signature!=""} > 0
          or sum without (signature) (signature:http_outcomes:rate2m{model!=""}) > 0
          or route:http_outcomes:rate2m > 0

      - record: scope:http_served:rate2m
        expr: sum without (outcome) (scope:http_outcomes:rate2m{outcome!="rejected"})

      - record: scope:http_bad:rate2m
        expr: scope:http_outcomes:rate2m{outcome=~"failed|slow|abandoned"}

      - record: scope:http_bad:count10m
        expr: 60 * sum_over_time(scope:http_bad:rate2m[10m])

      - record: scope:http_bad:count2h
        expr: 60 * sum_over_time(scope:http_bad:rate2m[2h])

      - record: scope:http_bad:minutes2h
        expr: count_over_time(scope:http_bad:rate2m[2h])

      # ---- The bad ratio in each window

      - record: scope:http_bad:ratio2m
        expr: scope:http_bad:rate2m / ignoring (outcome) group_left scope:http_served:rate2m

      - record: scope:http_bad:ratio5m
        expr: |
          sum_over_time(scope:http_bad:rate2m[5m])
          / ignoring (outcome) group_left sum_over_time(scope:http_served:rate2m[5m])

      - record: scope:http_bad:ratio30m
        expr: |
          sum_over_time(scope:http_bad:rate2m[30m])
          / ignoring (outcome) group_left sum_over_time(scope:http_served:rate2m[30m])

      - record: scope:http_bad:ratio1h
        expr: |
          sum_over_time(scope:http_bad:rate2m[1h])
          / ignoring (outcome) group_left sum_over_time(scope:http_served:rate2m[1h])

      - record: scope:http_bad:ratio6h
        expr: |
          sum_over_time(scope:http_bad:rate2m[6h])
          / ignoring (outcome) group_left sum_over_time(scope:http_served:rate2m[6h])

      - record: scope:http_bad:ratio3d
        expr: |
          sum_over_time(scope:http_bad:rate2m[3d])
          / ignoring (outcome) group_left sum_over_time(scope:http_served:rate2m[3d])

      # ---- What the objectives allow

      - record: route:http_allowed:ratio
        expr: max by (cluster, namespace, job, route, outcome) (http_request_budget_ratio)

      # A whole job is allowed as much as its loosest route.
      - record: job:http_allowed:ratio
        expr: max without (route) (route:http_allowed:ratio)

      # Each scope that has had a bad request gets its route's ratio. `group` has the value 1.
      - record: scope:http_allowed:ratio
        expr: |
          group without () (scope:http_bad:ratio6h)
          * ignoring (model, signature) group_left () (route:http_allowed:ratio or job:http_allowed:ratio)

      # ---- Failed, slow and abandoned requests

      # The long window shows that much of the error budget is gone, and the short one that it goes on.
      - record: scope:http_bad:burns_fast
        expr: |
          (
            scope:http_bad:ratio1h > 14.4 * scope:http_allowed:ratio
            and scope:http_bad:ratio5m > 14.4 * scope:http_allowed:ratio
          ) or (
            scope:http_bad:ratio6h > 6 * scope:http_allowed:ratio
            and scope:http_bad:ratio30m > 6 * scope:http_allowed:ratio
          )

      # In a quiet scope, one client that retries one request burns fast too. So the fewer the bad
      # requests are, the longer they must go on, unless nearly the whole job is bad.
      - record: scope:http_bad:is_more_than_retries
        expr: |
          scope:http_bad:count2h >= 200
          or (scope:http_bad:count2h >= 40 and scope:http_bad:minutes2h >= 5)
          or (scope:http_bad:count2h >= 14 and scope:http_bad:minutes2h >= 15)
          or (
            scope:http_bad:count10m >= 40
            and on (cluster, namespace, job, outcome) max_over_time(scope:http_bad:ratio2m{route=""}[5m]) > 0.9
          )

      # Too bad to wait for a long window to fill: six times what is allowed, but at least 20%, and
      # 80% is always enough. No objective limits abandoned requests.
      - record: scope:http_bad:is_severe
        expr: |
          scope:http_bad:ratio2m > clamp(6 * (scope:http_allowed:ratio < 0.8), 0.2, 0.8)
          or scope:http_bad:ratio2m{outcome="abandoned"} > 0.8

      # For seven minutes of ten, so that a cold cache may fill. A few bad requests count only if
      # hardly any is good, since retries leave the other requests as they were.
      - record: scope:http_bad:stays_severe
        expr: |
          count_over_time(scope:http_bad:is_severe[10m]) >= 7 and (
            scope:http_bad:count10m >= 40
            or (scope:http_bad:count10m >= 14 and scope:http_bad:ratio5m > 0.8)
          )

      # After an idle hour, a cold start is all that the long windows hold, so it burns fast.
      - record: scope:http_bad:is_brief_slowness
        expr: scope:http_bad:minutes2h{outcome="slow"} < 7

      # Its value is the bad ratio in the worst five minutes of the last thirty.
      - record: scope:http_bad:deserves_page
        expr: |
          max_over_time(scope:http_bad:ratio5m[30m]) and (
            (
              scope:http_bad:burns_fast and scope:http_bad:is_more_than_retries
              unless scope:http_bad:is_brief_slowness
            )
            or scope:http_bad:stays_severe
          )

      - alert: HttpErrorRatioHigh
        expr: scope:http_bad:deserves_page{outcome="failed"}
        keep_firing_for: 5m
        labels:
          severity: page
        annotations:
          summary: >-
            Up to {{ $value | humanizePercentage }} of requests fail in {{ $labels.job }}
            {{- with $labels.route }}, route {{ . }}{{ end }}
            {{- with $labels.model }}, model {{ . }}{{ end }}
            {{- with $labels.signature }}, signature {{ . }}{{ end }}
          runbook_url: docs/monitoring.md#httperrorratiohigh
          # Every alert has this link. It sets the dashboard's variables from the alert's labels.
          dashboard_url: &dashboard >-
            https://grafana.example.com/d/tower-meter?var-job={{ $labels.job | urlquery }}
            {{- with $labels.cluster }}&var-cluster={{ . | urlquery }}{{ end }}
            {{- with $labels.namespace }}&var-namespace={{ . | urlquery }}{{ end }}
            {{- with $labels.route }}&var-route={{ . | urlquery }}{{ end }}
            {{- with $labels.model }}&var-model={{ . | urlquery }}{{ end }}
            {{- with $labels.signature }}&var-signature={{ . | urlquery }}{{ end }}

      - alert: HttpLatencyHigh
        expr: scope:http_bad:deserves_page{outcome="slow"}
        keep_firing_for: 5m
        labels:
          severity: page
        annotations:
          summary: >-
            Up to {{ $value | humanizePercentage }} of requests are slow in {{ $labels.job }}
            {{- with $labels.route }}, route {{ . }}{{ end }}
            {{- with $labels.model }}, model {{ . }}{{ end }}
            {{- with $labels.signature }}, signature {{ . }}{{ end }}
          runbook_url: docs/monitoring.md#httplatencyhigh
          dashboard_url: *dashboard

      - alert: HttpClientsGiveUp
        expr: scope:http_bad:deserves_page{outcome="abandoned"}
        keep_firing_for: 5m
        labels:
          severity: page
        annotations:
          summary: >-
            Clients give up on {{ $value | humanizePercentage }} of requests in {{ $labels.job }}
            {{- with $labels.route }}, route {{ . }}{{ end }}
            {{- with $labels.model }}, model {{ . }}{{ end }}
            {{- with $labels.signature }}, signature {{ . }}{{ end }}
          runbook_url: docs/monitoring.md#httpclientsgiveup
          dashboard_url: *dashboard

      # The last two lines ask for bad requests in this hour and before it, which one burst is not.
      - alert: HttpErrorBudgetBurning
        expr: |
          scope:http_bad:ratio3d > scope:http_allowed:ratio
          and scope:http_bad:ratio6h > scope:http_allowed:ratio
          and 60 * sum_over_time(scope:http_bad:rate2m[6h]) >= 10
          and scope:http_bad:ratio1h
          and scope:http_bad:ratio6h offset 1h
        for: 1h
        keep_firing_for: 1h
        labels:
          severity: ticket
        annotations:
          summary: >-
            Over three days, {{ $value | humanizePercentage }} of requests count as
            {{ $labels.outcome }}, more than the objective allows, in {{ $labels.job }}
            {{- with $labels.route }}, route {{ . }}{{ end }}
            {{- with $labels.model }}, model {{ . }}{{ end }}
            {{- with $labels.signature }}, signature {{ . }}{{ end }}
          runbook_url: docs/monitoring.md#httperrorbudgetburning
          dashboard_url: *dashboard

      # ---- Rejections, by route and for the whole job

      - record: route:http_requests:rate2m
        expr: sum without (outcome) (route:http_outcomes:rate2m)

      # Zero for a route that has only rejected since its replicas started.
      - record: route:http_served:rate2m
        expr: |
          sum without (outcome) (route:http_outcomes:rate2m{outcome!="rejected"})
          or 0 * route:http_requests:rate2m

      - record: route:http_rejected:rate2m
        expr: route:http_requests:rate2m - route:http_served:rate2m

      # What is usual. A median takes a quarter of an hour to follow a change.
      - record: route:http_served:median30m
        expr: quantile_over_time(0.5, route:http_served:rate2m[30m])

      - record: route:http_rejected:median30m
        expr: quantile_over_time(0.5, route:http_rejected:rate2m[30m])

      - record: route:http_served_below_usual:rate2m
        expr: route:http_served:median30m - route:http_served:rate2m > 0

      - record: route:http_rejected_above_usual:rate2m
        expr: route:http_rejected:rate2m - route:http_rejected:median30m > 0

      # A third of the usual traffic is lost, and at least three requests a minute. New rejections
      # make up half of the loss or more.
      - record: route:http_served:is_replaced_by_rejections
        expr: |
          route:http_served_below_usual:rate2m > route:http_served:median30m / 3
          and 60 * route:http_served_below_usual:rate2m >= 3
          and route:http_rejected_above_usual:rate2m > route:http_served_below_usual:rate2m / 2

      # Once that has been so for seven minutes of ten, these two note what was usual. The alert
      # compares with them, so it goes on after the medians have followed the change.
      - record: route:http_served_before_incident:rate2m
        expr: |
          route:http_served:median30m
          and count_over_time(route:http_served:is_replaced_by_rejections[10m]) >= 7

      - record: route:http_rejected_before_incident:rate2m
        expr: route:http_rejected:median30m and route:http_served_before_incident:rate2m

      - alert: HttpRejectionsReplaceTraffic
        expr: |
          route:http_rejected:rate2m / route:http_requests:rate2m
          and route:http_served:rate2m < 0.75 * max_over_time(route:http_served_before_incident:rate2m[6h])
          and route:http_rejected:rate2m - min_over_time(route:http_rejected_before_incident:rate2m[6h])
            > 0.1 * max_over_time(route:http_served_before_incident:rate2m[6h])
        keep_firing_for: 5m
        labels:
          severity: page
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of requests are rejected, in place of ones that were
            served, in {{ $labels.job }}{{ with $labels.route }}, route {{ . }}{{ end }}
          runbook_url: docs/monitoring.md#httprejectionsreplacetraffic
          dashboard_url: *dashboard

      # The usual traffic of a route that had three requests a minute or more, and now has none.
      - record: route:http_served_until_silent:rate2m
        expr: route:http_served:median30m{route!=""} >= 3 / 60 unless route:http_requests:rate2m > 0

      # The job's new rejections, if at least half as many requests match no route.
      - record: job:http_unmatched_above_usual:rate2m
        expr: |
          route:http_rejected_above_usual:rate2m{route=""}
          < ignoring (route) 2 * route:http_rejected:rate2m{route="_UNMATCHED"}

      # They are between half and twice what the silent routes used to serve.
      - record: route:http_served:is_replaced_by_unmatched
        expr: |
          route:http_served_until_silent:rate2m and ignoring (route) (
            job:http_unmatched_above_usual:rate2m / sum without (route) (route:http_served_until_silent:rate2m)
          ) > 0.5 < 2

      # It ends when the route serves again, or after an hour.
      - alert: HttpRouteGone
        expr: |
          count_over_time(route:http_served:is_replaced_by_unmatched[1h]) >= 7
          unless route:http_served:rate2m > 0
        labels:
          severity: page
        annotations:
          summary: All requests for {{ $labels.route }} seem to match no route now in {{ $labels.job }}
          runbook_url: docs/monitoring.md#httproutegone
          dashboard_url: *dashboard

      - record: route:http_served:count5m
        expr: 60 * sum_over_time(route:http_served:rate2m[5m])

      - record: route:http_rejected:count5m
        expr: 60 * sum_over_time(route:http_rejected:rate2m[5m])

      - record: route:http_served:was_busy_today
        expr: max_over_time(route:http_served:count5m[1d]) >= 10

      # The second line leaves out a client that has been rejected all day.
      - alert: HttpRequestsRejected
        expr: |
          route:http_rejected:count5m{route!=""} >= 10
          and route:http_rejected:count5m > 2 * avg_over_time(route:http_rejected:count5m[1d])
          and route:http_served:count5m == 0
          and route:http_served:was_busy_today
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: Every request is rejected in {{ $labels.job }}, route {{ $labels.route }}
          runbook_url: docs/monitoring.md#httprequestsrejected
          dashboard_url: *dashboard

      - alert: HttpTrafficStopped
        expr: |
          route:http_served:was_busy_today{route=""} and job:http_replicas:must_stay_up
          unless route:http_served:count5m > 0
        for: 30m
        labels:
          severity: ticket
        annotations:
          summary: '{{ $labels.job }} is up, but has served nothing for half an hour'
          runbook_url: docs/monitoring.md#httptrafficstopped
          dashboard_url: *dashboard

      # ---- Requests that have not ended

      # The most at once since the last evaluation, with ten seconds to spare for a late scrape.
      - record: route:http_stalled:count
        expr: sum by (cluster, namespace, job, route) (max_over_time(http_requests_stalled[70s]) > 0)

      # As a part of five minutes' requests. It is 1 if none has ended in that time.
      - record: route:http_stalled:ratio5m
        expr: |
          route:http_stalled:count / (route:http_stalled:count + route:http_served:count5m)
          or group without () (route:http_stalled:count)

      - record: route:http_longest_wait_seconds:max
        expr: max by (cluster, namespace, job, route) (http_request_longest_wait_seconds > 0)

      # Waits that end at a timeout stay below it. One that hangs passes every earlier wait.
      - record: route:http_longest_wait_seconds:keeps_growing
        expr: |
          route:http_longest_wait_seconds:max
          unless route:http_longest_wait_seconds:max
            < 90 + max_over_time(route:http_longest_wait_seconds:max[30m] offset 3m)

      # A busy route always has a few requests that wait for some timeout. So the smaller their
      # ratio, the longer they must have waited: past a timeout of two minutes, or of five.
      - record: route:http_stalled:is_hang
        expr: |
          route:http_stalled:count and (
            route:http_stalled:ratio5m > 0.01
            or (route:http_stalled:ratio5m > 0.002 and route:http_longest_wait_seconds:keeps_growing > 150)
            or route:http_longest_wait_seconds:keeps_growing > 330
          )

      # It takes three such requests in the whole job.
      - alert: HttpRequestsHang
        expr: |
          route:http_stalled:ratio5m and route:http_stalled:is_hang
          and ignoring (route) sum without (route) (route:http_stalled:is_hang) >= 3
        for: 2m
        keep_firing_for: 5m
        labels:
          severity: page
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of recent requests hang, with no answer or no next
            token, in {{ $labels.job }}, route {{ $labels.route }}
          runbook_url: docs/monitoring.md#httprequestshang
          dashboard_url: *dashboard

  - name: tower-meter-replicas
    interval: 1m
    rules:
      # ---- Which targets use the layer

      # Every scrape of the layer has this gauge, and no other program's does.
      - record: instance:http_replica:answers
        expr: group by (cluster, namespace, job, instance) (http_metrics_label_sets_limit)

      - record: instance:http_replica:has_answered
        expr: last_over_time(instance:http_replica:answers[3d])

      # ---- One replica that does worse than the others

      - record: instance:http_outcomes:rate2m
        expr: |
          sum by (cluster, namespace, job, instance, outcome) (
            rate(http_request_outcomes_total{outcome!="rejected"}[130s])
          )

      - record: instance:http_served:rate2m
        expr: sum without (outcome) (instance:http_outcomes:rate2m) > 0

      # Zero for a replica that has no series of bad requests.
      - record: instance:http_bad:rate2m
        expr: |
          sum without (outcome) (instance:http_outcomes:rate2m{outcome!="good"})
          or 0 * instance:http_served:rate2m

      - record: instance:http_bad:ratio2m
        expr: instance:http_bad:rate2m / instance:http_served:rate2m

      - record: instance:http_bad:count10m
        expr: 60 * sum_over_time(instance:http_bad:rate2m[10m])

      # Over a fifth of its requests are bad, and three times the ratio of the better replicas.
      - record: instance:http_bad:stands_out
        expr: |
          (instance:http_bad:ratio2m > 0.2)
          > ignoring (instance) group_left 3 * quantile without (instance) (0.25, instance:http_bad:ratio2m)

      # The minutes and counts are those of `scope:http_bad:stays_severe`, so a new replica may warm up.
      - alert: HttpReplicaFailing
        expr: |
          instance:http_bad:stands_out
          and count_over_time(instance:http_bad:stands_out[10m]) >= 7
          and (
            instance:http_bad:count10m >= 40
            or (instance:http_bad:count10m >= 14 and instance:http_bad:ratio2m > 0.8)
          )
          and instance:http_replica:answers
        keep_firing_for: 5m
        labels:
          severity: page
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of requests fail, are slow or are given up in
            {{ $labels.job }}, replica {{ $labels.instance }}
          runbook_url: docs/monitoring.md#httpreplicafailing
          dashboard_url: *dashboard

      # ---- Replicas that do not answer

      # It fails most scrapes. One that has just come back to discovery gets 15 minutes to start.
      - record: instance:http_target:stays_down
        expr: |
          up == 0 and avg_over_time(up[5m]) < 0.5
          and (max_over_time(up[15m]) == 1 or up offset 15m)
          and on (job, instance) instance:http_replica:has_answered

      # It has gone down five times in twenty minutes, and was down for half of them.
      - record: instance:http_target:keeps_going_down
        expr: |
          up and resets(up[20m]) >= 5 and avg_over_time(up[20m]) < 0.55
          and on (job, instance) instance:http_replica:has_answered

      - record: instance:http_target:is_down
        expr: |
          group by (cluster, namespace, job, instance) (
            instance:http_target:stays_down or instance:http_target:keeps_going_down
          )

      # If the app sets a grouping label itself, `up` lacks it, so the two match only by name.
      - record: instance:http_replica:is_down_by_name
        expr: |
          (instance:http_replica:has_answered unless on (cluster, namespace, job) up)
          and on (job, instance)
          (instance:http_target:is_down unless on (cluster, namespace, job) instance:http_replica:has_answered)
          unless instance:http_replica:answers

      - record: instance:http_replica:is_down
        expr: |
          (instance:http_replica:has_answered and instance:http_target:is_down)
          or instance:http_replica:is_down_by_name

      - record: job:http_replicas_down:ratio
        expr: |
          count without (instance) (instance:http_replica:is_down)
          / count without (instance) (instance:http_replica:is_down or instance:http_replica:answers)

      # A job that may have no replica says so with the label scales_to_zero="true".
      - record: job:http_replicas:must_stay_up
        expr: group by (cluster, namespace, job) (http_metrics_label_sets_limit{scales_to_zero!="true"})

      - record: job:http_replicas:none_answers
        expr: |
          group without (instance) (instance:http_replica:has_answered)
          unless group without (instance) (last_over_time(instance:http_replica:answers[3m]))

      # It has targets, and none answers: the new ones of a rollout may never have. A job that wakes
      # from zero gets 15 minutes to start.
      - record: job:http_replicas:all_are_down
        expr: |
          job:http_replicas:none_answers
          and max by (cluster, namespace, job) (up) == 0
          and on (cluster, namespace, job) (last_over_time(job:http_replicas:must_stay_up[1h]) or up offset 15m == 0)

      - alert: HttpTargetDown
        expr: job:http_replicas_down:ratio > 0.25 or job:http_replicas:all_are_down
        for: 2m
        keep_firing_for: 5m
        labels:
          severity: page
        annotations:
          summary: '{{ $value | humanizePercentage }} of replicas do not answer in {{ $labels.job }}'
          runbook_url: docs/monitoring.md#httptargetdown
          dashboard_url: *dashboard

      # It ends after three hours, so a job that was retired on purpose pages only once.
      - alert: HttpJobGone
        expr: |
          job:http_replicas:none_answers and last_over_time(job:http_replicas:must_stay_up[3h])
          unless (job:http_replicas:all_are_down or job:http_replicas_down:ratio)
        for: 2m
        labels:
          severity: page
        annotations:
          summary: No replica of {{ $labels.job }} is left, so all of its requests may be lost
          runbook_url: docs/monitoring.md#httpjobgone
          dashboard_url: *dashboard

      # ---- Replicas that keep restarting

      # A replica's largest count of good requests, which falls when it restarts.
      - record: instance:http_good:max
        expr: max by (cluster, namespace, job, instance) (http_request_outcomes_total{outcome="good"})

      - record: instance:http_replica:keeps_restarting
        expr: resets(instance:http_good:max[1h]) >= 5 and resets(instance:http_good:max[15m]) >= 1

      - alert: HttpReplicasRestarting
        expr: |
          count without (instance) (instance:http_replica:keeps_restarting)
          / count without (instance) (last_over_time(instance:http_replica:answers[15m]))
          > 0.25
        keep_firing_for: 5m
        labels:
          severity: page
        annotations:
          summary: '{{ $value | humanizePercentage }} of replicas keep restarting in {{ $labels.job }}'
          runbook_url: docs/monitoring.md#httpreplicasrestarting
          dashboard_url: *dashboard

  # Groups run side by side, so on a large fleet these rules hold up no page.
  - name: tower-meter-tickets
    interval: 1m
    rules:
      # ---- Outbound calls

      # Other libraries have a metric of this name too.
      - record: client:http_calls_by_result:count10m
        expr: |
          sum by (cluster, namespace, job, client, outcome, status) (
            increase(http_client_requests_total[10m])
            and on (cluster, namespace, job, instance) instance:http_replica:has_answered
          )

      # A call that its caller drops, as at a timeout, is `abandoned`. Replicas that still run 0.3
      # give no outcome.
      - record: client:http_calls_failed:count10m
        expr: |
          sum without (outcome, status) (
            client:http_calls_by_result:count10m{outcome=~"failed|abandoned"}
            or client:http_calls_by_result:count10m{outcome="", status=~"5..|_ERROR"}
          )

      - alert: HttpOutboundCallsFailing
        expr: |
          client:http_calls_failed:count10m / sum without (outcome, status) (client:http_calls_by_result:count10m) > 0.5
          and client:http_calls_failed:count10m >= 3
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: '{{ $value | humanizePercentage }} of calls to {{ $labels.client }} fail in {{ $labels.job }}'
          runbook_url: docs/monitoring.md#httpoutboundcallsfailing
          dashboard_url: *dashboard

      # ---- The layer's own health

      - alert: HttpObjectiveMissing
        expr: |
          count without (instance) (
            instance:http_replica:answers
            and on (cluster, namespace, job, instance) http_requests_total > 0
            unless on (cluster, namespace, job, instance) http_request_budget_ratio{outcome="failed"}
          )
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: '{{ $labels.job }} serves requests with no objective, so its failures page no one'
          runbook_url: docs/monitoring.md#httpobjectivemissing
          dashboard_url: *dashboard

      - alert: HttpHookFailing
        expr: group by (cluster, namespace, job, reason) (increase(http_metrics_hook_failures_total[10m]) >= 3)
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: A hook keeps failing in {{ $labels.job }} ({{ $labels.reason }})
          runbook_url: docs/monitoring.md#httphookfailing
          dashboard_url: *dashboard

      # The counter appears with its first count, which `increase` misses. The second part sees that.
      - alert: HttpLabelsLost
        expr: |
          group by (cluster, namespace, job, label) (
            increase(http_metrics_overflow_served_total{reason="own_share"}[1h]) > 0
            or (
              http_metrics_overflow_served_total{reason="own_share"} > 0
              unless last_over_time(http_metrics_overflow_served_total[1h] offset 1h)
            )
          )
        labels:
          severity: ticket
        annotations:
          summary: Real traffic has lost the label {{ $labels.label }} in {{ $labels.job }}
          runbook_url: docs/monitoring.md#httplabelslost
          dashboard_url: *dashboard

      - alert: HttpLabelBudgetNearlyUsed
        expr: max by (cluster, namespace, job) (http_metrics_label_sets / http_metrics_label_sets_limit) > 0.8
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: A replica of {{ $labels.job }} has used {{ $value | humanizePercentage }} of max_label_sets
          runbook_url: docs/monitoring.md#httplabelbudgetnearlyused
          dashboard_url: *dashboard

      - alert: HttpAppMetricsRefused
        expr: group by (cluster, namespace, job, reason) (http_metrics_app_refused_total > 0)
        labels:
          severity: ticket
        annotations:
          summary: One of the app's own metrics is refused in {{ $labels.job }} ({{ $labels.reason }})
          runbook_url: docs/monitoring.md#httpappmetricsrefused
          dashboard_url: *dashboard
