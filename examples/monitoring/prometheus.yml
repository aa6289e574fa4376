# From this folder: prometheus --config.file=prometheus.yml
global:
  scrape_interval: 15s

rule_files:
  - rules.yml

# alerting:
#   alertmanagers:
#     - static_configs:
#         - targets: ["127.0.0.1:9093"]

scrape_configs:
  - job_name: app
    static_configs:
      # One target for each replica.
      - targets: ["127.0.0.1:3000"]
