# What alerts.yml reads. A rule may use the rules above it, so keep their order.
#
# The first part of a name says what one series stands for:
#   series  one of the layer's label sets on one replica, whatever labels the app adds
#   grain   a sum of those, in the way that the label `grain` names
#   scope   one route, or the whole job if there is no `route`
#
# A target is ours if it exposes http_metrics_label_sets_limit. The route `_UNMATCHED` is left out,
# since it holds a scanner's guesses. `_OTHER` stays in, since it can hold real requests.
groups:
  - name: tower-meter-recording
    rules:
      # `up`, for targets that are ours or were when they last answered.
      - record: job_instance:http_target:up
        expr: |
          max by (job, instance) (up)
            and on (job, instance) last_over_time(job_instance:http_target:up[1h])
          or group by (job, instance) (http_metrics_label_sets_limit)

      # increase() misses the requests that create a series, such as a route's first 500s. If the
      # target was scraped five minutes ago and had no such series, its whole value is new.
      - record: series:http_requests:increase5m
        expr: |
          (
            (http_requests_total{route!="_UNMATCHED"} unless http_requests_total offset 5m)
              and on (job, instance) http_metrics_label_sets_limit offset 5m
            or increase(http_requests_total{route!="_UNMATCHED"}[5m])
          )
          and on (job, instance) last_over_time(http_metrics_label_sets_limit[5m])

      # Without rejected calls, so that no flood of them waters a ratio down.
      - record: series:http_requests_served:increase5m
        expr: |
          series:http_requests:increase5m{status!~"4..|501", grpc_status!~"1|3|5|6|7|8|9|10|11|12|16"}

      # 5xx, gRPC codes that blame the server, and bodies that failed after a good status.
      - record: series:http_requests_failed:increase5m
        expr: |
          (
            series:http_requests_served:increase5m{status=~"5.."}
            or series:http_requests_served:increase5m{grpc_status=~"2|4|13|14|15"}
            or sum without (reason) (
              (http_requests_incomplete_total{reason!="cancelled"} unless http_requests_incomplete_total offset 5m)
                and on (job, instance) http_metrics_label_sets_limit offset 5m
              or increase(http_requests_incomplete_total{reason!="cancelled"}[5m])
            ) and series:http_requests_served:increase5m
          ) > 0

      # Each histogram is read as classic, or else as native.
      - record: series:http_streams:increase5m
        expr: |
          (
            increase(http_time_to_first_byte_seconds_count{route!="_UNMATCHED"}[5m])
            or histogram_count(increase(http_time_to_first_byte_seconds{route!="_UNMATCHED"}[5m]))
          ) > 0
          and on (job, instance) last_over_time(http_metrics_label_sets_limit[5m])

      # The pattern matches the bounds from 2.5 up, so that custom buckets need not include 2.5.
      - record: series:http_streams_late:increase5m
        expr: |
          (
            series:http_streams:increase5m - min without (le) (
              increase(http_time_to_first_byte_seconds_bucket{le=~`2\.[5-9].*|[3-9].*|\d\d.*`}[5m])
            )
            or series:http_streams:increase5m
              * histogram_fraction(2.5, +Inf, increase(http_time_to_first_byte_seconds[5m]))
          ) > 0

      - record: series:http_requests_long:increase5m
        expr: |
          (
            increase(http_request_duration_seconds_count{route!="_UNMATCHED"}[5m]) - min without (le) (
              increase(http_request_duration_seconds_bucket{le=~`2\.[5-9].*|[3-9].*|\d\d.*`}[5m])
            )
            or histogram_count(increase(http_request_duration_seconds{route!="_UNMATCHED"}[5m]))
              * histogram_fraction(2.5, +Inf, increase(http_request_duration_seconds[5m]))
          ) > 0
          and on (job, instance) last_over_time(http_metrics_label_sets_limit[5m])

      - record: job_instance_route:http_streams_open:sum
        expr: |
          sum by (job, instance, route) (http_streams_started_total - http_streams_ended_total)
          and on (job, instance) http_metrics_label_sets_limit

      # Requests in flight that are not streams under way.
      - record: job_instance_route:http_requests_waiting:sum
        expr: |
          (
            sum by (job, instance, route) (http_requests_in_flight{route!="_UNMATCHED"})
              - job_instance_route:http_streams_open:sum
            or sum by (job, instance, route) (http_requests_in_flight{route!="_UNMATCHED"})
          )
          and on (job, instance) http_metrics_label_sets_limit

      - record: job_instance_route:http_scrapes:count5m
        expr: |
          max by (job, instance, route) (count_over_time(http_streams_started_total[5m]))
          and job_instance_route:http_streams_open:sum

      # The histograms do not say which long requests were streams, but the gauges can rule it out:
      # scrapes should have caught eight of them in flight, and caught them waiting, not streaming.
      - record: job_instance_route:http_requests_long_in_flight:sum5m
        expr: |
          sum by (job, instance, route) (series:http_requests_long:increase5m) * 2.5 / 300
            * job_instance_route:http_scrapes:count5m
          >= 8
          > 4 * job_instance_route:http_scrapes:count5m
            * avg_over_time(job_instance_route:http_streams_open:sum[5m])
          < 2 * job_instance_route:http_scrapes:count5m
            * avg_over_time(job_instance_route:http_requests_waiting:sum[5m])

      # Requests that waited over 2.5 s: streams whose first byte was late, and as many long
      # requests as cannot have been streams.
      - record: series:http_requests_slow:increase5m
        expr: |
          series:http_requests_long:increase5m
            and on (job, instance, route) job_instance_route:http_requests_long_in_flight:sum5m
          or clamp_min(
            series:http_requests_long:increase5m - series:http_streams:increase5m
            or series:http_requests_long:increase5m,
            0
          )
          + (series:http_streams_late:increase5m or 0 * series:http_requests_long:increase5m) > 0
          or series:http_streams_late:increase5m

      - record: series:http_requests_slow_served:increase5m
        expr: |
          series:http_requests_slow:increase5m{status!~"4..|501", grpc_status!~"1|3|5|6|7|8|9|10|11|12|16"}

      # What a hang ends as: a hang-up, a timeout, a rejection that was long in coming, or a body
      # that was dropped before its first byte.
      - record: series:http_outcomes:increase5m
        labels: {outcome: unanswered}
        expr: |
          (
            series:http_requests:increase5m{status=~"408|499"}
            or series:http_requests:increase5m{grpc_status="1"}
            or (series:http_requests_slow:increase5m unless series:http_requests_slow_served:increase5m)
            or (
              sum without (reason) (increase(http_requests_incomplete_total{reason="cancelled"}[5m]))
              - (series:http_streams:increase5m or 0 * series:http_requests_served:increase5m)
            ) and series:http_requests_served:increase5m
          ) > 0

      - record: series:http_outcomes:increase5m
        labels: {outcome: answered}
        expr: |
          series:http_requests_served:increase5m
            - ignoring (outcome) series:http_outcomes:increase5m{outcome="unanswered"}
          or series:http_requests_served:increase5m

      - record: series:http_outcomes:increase5m
        labels: {outcome: rejected}
        expr: |
          series:http_requests:increase5m > 0
          unless ignoring (outcome) series:http_outcomes:increase5m{outcome!="rejected"}

      # `labels` outlives a deployment, `replica` singles one out, and `route` holds requests that
      # hang before their handler has set a label.
      - record: grain:http_outcomes:increase5m
        labels: {grain: labels}
        expr: sum without (instance, pod, status, grpc_status) (series:http_outcomes:increase5m)

      - record: grain:http_outcomes:increase5m
        labels: {grain: replica}
        expr: sum by (job, instance, route, outcome) (series:http_outcomes:increase5m)

      - record: grain:http_outcomes:increase5m
        labels: {grain: route}
        expr: sum by (job, route, outcome) (series:http_outcomes:increase5m)

      # While a page rests on what is usual, that stands still, or the incident would become usual.
      # After six hours it does.
      - record: job:http_usual:held
        expr: |
          group by (job) (
            ALERTS{alertstate="firing", symptom=~"hang|rejections|no traffic"}
            unless ALERTS offset 6h
          )

      - record: grain:http_outcomes:usual5m
        expr: |
          grain:http_outcomes:usual5m and on (job) job:http_usual:held
          or (
            quantile_over_time(0.5, grain:http_outcomes:increase5m{outcome="answered"}[1h] offset 5m) > 0
            or grain:http_outcomes:increase5m{outcome!="answered"} offset 15m
          ) unless on (job) job:http_usual:held

      - record: grain:http_outcomes_excess:increase5m
        expr: |
          grain:http_outcomes:increase5m{outcome!="answered"} - grain:http_outcomes:usual5m
          or grain:http_outcomes:increase5m{outcome!="answered"}

      # The answers due where hang-ups or rejections have risen by a tenth of them. A new replica
      # that answers nothing is held to what its peers do.
      - record: grain:http_answers_due:increase5m
        expr: |
          (
            0 * grain:http_outcomes_excess:increase5m
              + ignoring (outcome) group_left () grain:http_outcomes:usual5m{outcome="answered"}
            or (
              0 * grain:http_outcomes_excess:increase5m{grain="replica", outcome="unanswered"}
              unless ignoring (outcome) grain:http_outcomes:increase5m{outcome="answered"} > 0
            ) + on (job, route) group_left ()
              avg by (job, route) (grain:http_outcomes:usual5m{grain="replica", outcome="answered"})
          ) < 10 * grain:http_outcomes_excess:increase5m

      - record: job_grain:http_answers_due:increase5m
        expr: sum by (job, grain, outcome) (grain:http_answers_due:increase5m)

      # A scanner can add hang-ups and rejections, but cannot take answers away.
      - record: job_grain:http_answers_lost:increase5m
        expr: |
          sum by (job, grain, outcome) (
            grain:http_answers_due:increase5m
              - ignoring (outcome) group_left () grain:http_outcomes:increase5m{outcome="answered"}
            or grain:http_answers_due:increase5m
          )

      # More are waiting than the requests that end can explain, at 2.5 s for each and a minute for
      # each slow one.
      - record: job_instance_route:http_requests_stuck:min2m
        expr: |
          min_over_time(job_instance_route:http_requests_waiting:sum[2m]) > sum by (job, instance, route) (
            label_replace(series:http_requests_served:increase5m * 2.5 / 300, "term", "all", "", "")
            or series:http_requests_slow_served:increase5m * 60 / 300
            or label_replace(0 * job_instance_route:http_requests_waiting:sum, "term", "none", "", "")
          )

      - record: scope:http_requests_served:increase5m
        expr: |
          sum by (job, route) (series:http_requests_served:increase5m)
          or sum by (job) (series:http_requests_served:increase5m)

      - record: scope:http_requests_failed:increase5m
        expr: |
          sum by (job, route) (series:http_requests_failed:increase5m)
          or sum by (job) (series:http_requests_failed:increase5m)
          or 0 * scope:http_requests_served:increase5m

      - record: scope:http_requests_slow:increase5m
        expr: |
          sum by (job, route) (series:http_requests_slow_served:increase5m)
          or sum by (job) (series:http_requests_slow_served:increase5m)

      # The objective: 99.9% of served requests do not fail, over 30 days.
      - record: job:http_error_budget:ratio
        expr: (1 - 0.999) * group by (job) (scope:http_requests_served:increase5m)

      - record: scope:http_requests_budget:increase5m
        expr: scope:http_requests_served:increase5m * on (job) group_left () job:http_error_budget:ratio

      # At a burn rate of 1, the budget lasts exactly its 30 days.
      - record: scope:http_error_budget:burn_rate5m
        expr: scope:http_requests_failed:increase5m / (scope:http_requests_budget:increase5m > 0)

      # Hang-ups after a second or more. A scanner that hangs up does so at once.
      - record: job_route:http_requests_abandoned:increase5m
        expr: |
          sum by (job, route) (
            (
              increase(http_request_duration_seconds_count{route!="_UNMATCHED", status="499"}[5m])
                - ignoring (le) increase(http_request_duration_seconds_bucket{status="499", le=~`1(\.0)?`}[5m])
              or histogram_count(increase(http_request_duration_seconds{route!="_UNMATCHED", status="499"}[5m]))
                * histogram_fraction(1, +Inf, increase(http_request_duration_seconds{status="499"}[5m]))
            ) >= 0
            and on (job, instance) last_over_time(http_metrics_label_sets_limit[5m])
          )

      # The alerts do not read these four, which are for your own graphs and rules.
      - record: job_route:http_requests_served:rate5m
        expr: scope:http_requests_served:increase5m{route!=""} / 300

      - record: job_route:http_requests_failed:ratio_rate5m
        expr: scope:http_requests_failed:increase5m{route!=""} / (scope:http_requests_served:increase5m > 0)

      - record: job_route:http_requests_cancelled:ratio_rate5m
        expr: |
          sum by (job, route) (
            increase(http_requests_incomplete_total{status=~"[123]..|499", reason="cancelled"}[5m])
            and on (job, instance) last_over_time(http_metrics_label_sets_limit[5m])
          )
          / sum by (job, route) (series:http_requests:increase5m{status=~"[1235]..|499"})

      # To the first byte on a route that streams, otherwise to the end.
      - record: job_route:http_request_wait_seconds:p99_rate5m
        expr: |
          histogram_quantile(0.99, sum by (job, route, le) (
            rate(http_time_to_first_byte_seconds_bucket{route!="_UNMATCHED", status!~"4..|501"}[5m])
            and on (job, instance) http_metrics_label_sets_limit
          )) >= 0
          or histogram_quantile(0.99, sum by (job, route) (
            rate(http_time_to_first_byte_seconds{route!="_UNMATCHED", status!~"4..|501"}[5m])
            and on (job, instance) http_metrics_label_sets_limit
          )) >= 0
          or histogram_quantile(0.99, sum by (job, route, le) (
            rate(http_request_duration_seconds_bucket{route!="_UNMATCHED", status!~"4..|501"}[5m])
            and on (job, instance) http_metrics_label_sets_limit
          )) >= 0
          or histogram_quantile(0.99, sum by (job, route) (
            rate(http_request_duration_seconds{route!="_UNMATCHED", status!~"4..|501"}[5m])
            and on (job, instance) http_metrics_label_sets_limit
          )) >= 0

  # Long windows are costly to read and slow to change.
  - name: tower-meter-burn-rates
    interval: 1m
    rules:
      - record: scope:http_error_budget:burn_rate30m
        expr: |
          sum_over_time(scope:http_requests_failed:increase5m[30m])
          / (sum_over_time(scope:http_requests_budget:increase5m[30m]) > 0)

      - record: scope:http_error_budget:burn_rate1h
        expr: |
          sum_over_time(scope:http_requests_failed:increase5m[1h])
          / (sum_over_time(scope:http_requests_budget:increase5m[1h]) > 0)

      - record: scope:http_error_budget:burn_rate6h
        expr: |
          sum_over_time(scope:http_requests_failed:increase5m[6h])
          / (sum_over_time(scope:http_requests_budget:increase5m[6h]) > 0)

      - record: scope:http_error_budget:burn_rate3d
        expr: |
          sum_over_time(scope:http_requests_failed:increase5m[3d])
          / (sum_over_time(scope:http_requests_budget:increase5m[3d]) > 0)
