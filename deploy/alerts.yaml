# Prometheus alert rules. They expect the scrape job to be named "enrichd". docs/operations.md says what to do for each.
groups:
  - name: enrichd
    rules:
      - alert: EnrichdDown
        expr: up{job="enrichd"} == 0 or absent(up{job="enrichd"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: enrichd does not answer. If it has exited, its last log lines and exit code say why.

      - alert: EnrichdStalled
        expr: enrichd_ready == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is waiting for Kafka or a database. /readyz says which."

      # Summed over the copies, since a rebalance moves partitions between them.
      - alert: EnrichdFallingBehind
        expr: |
          sum by (job, topic) (enrichd_kafka_lag) > 100000
          and sum by (job, topic) (enrichd_kafka_lag) > sum by (job, topic) (enrichd_kafka_lag offset 10m)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The lag on {{ $labels.topic }} is large and growing."

      - alert: EnrichdCommitsFailing
        expr: increase(enrichd_kafka_commit_failures_total[5m]) > 0 and increase(enrichd_kafka_commits_total[5m]) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot commit, so a restart would write more and more rows again."

      - alert: EnrichdRebalancing
        expr: increase(enrichd_kafka_rebalances_total[15m]) > 20
        labels: { severity: warning }
        annotations:
          summary: "Partitions keep moving to and from {{ $labels.instance }}. Look for a copy that restarts or stalls."

      - alert: EnrichdDeadLetters
        expr: increase(enrichd_records_bad_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has set bad records aside. Each dead letter gives its cause."

      - alert: EnrichdLookupStale
        expr: increase(enrichd_lookup_reload_failures_total[15m]) > 0 and changes(enrichd_lookup_loaded_timestamp_seconds[15m]) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot reload {{ $labels.table }}, and is joining with its old rows."
