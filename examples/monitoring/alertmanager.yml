# One notification for a service's pages, and one for its tickets, each listing every place.
# Nothing is inhibited: a second incident updates the notification within a minute.
route:
  receiver: tickets
  group_by: [cluster, namespace, job]
  repeat_interval: 1d
  routes:
    - receiver: pager
      matchers: [severity="page"]
      group_wait: 30s
      group_interval: 1m
      repeat_interval: 4h

# These deliver nothing until you give each its pagerduty_configs, slack_configs or the like.
receivers:
  - name: pager
  - name: tickets
