# For `promtool test rules`: each alert fires on its trouble, and none on a healthy daemon.
rule_files: [../deploy/alerts.yaml]
tests:
  - name: a healthy daemon that works off a backlog
    interval: 1m
    input_series:
      - { series: 'up{job="enrichd"}', values: 1x30 }
      - { series: enrichd_ready, values: 1x30 }
      - { series: 'enrichd_kafka_lag{topic="t"}', values: 9000000-1000x30 }
      - { series: enrichd_kafka_commits_total, values: 0+60x30 }
      - { series: enrichd_kafka_commit_failures_total, values: 0+1x30 }
      - { series: enrichd_kafka_rebalances_total, values: 3x30 }
      - { series: enrichd_records_bad_total, values: 5x30 }
      - { series: enrichd_lookup_reload_failures_total, values: 0x20 1x9 }
      - { series: enrichd_lookup_loaded_timestamp_seconds, values: 100x21 1400x8 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 30m, exp_samples: [] }

  - name: every trouble at once
    interval: 1m
    input_series:
      - { series: enrichd_ready, values: 0x30 }
      - { series: 'enrichd_kafka_lag{topic="t"}', values: 200000+1000x30 }
      - { series: enrichd_kafka_commits_total, values: 7x30 }
      - { series: enrichd_kafka_commit_failures_total, values: 0+1x30 }
      - { series: enrichd_kafka_rebalances_total, values: 0+4x30 }
      - { series: enrichd_records_bad_total, values: 0+1x30 }
      - { series: enrichd_lookup_reload_failures_total, values: 0+1x30 }
      - { series: enrichd_lookup_loaded_timestamp_seconds, values: 100x30 }
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 30m
        exp_samples: [{ labels: "{}", value: 7 }]
