# README.md says what to do about each alert. Give the instances of each registry a job of their own.
groups:
  - name: createonce
    rules:
      - alert: CreateonceDown
        expr: up{job="createonce"} == 0 or absent(up{job="createonce"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: An instance of serve cannot be scraped.

      - alert: CreateonceWritesBlocked
        expr: sum by (job, reason) (rate(createonce_refusals_total{reason=~"registry|grant|set_up"}[3m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Writes get 503 until a person acts.

      - alert: CreateonceEngineFailing
        expr: |
          sum by (job) (rate(createonce_upstream_errors_total{cause=~"no_answer|server_error"}[3m]))
          / sum by (job) (rate(createonce_upstream_duration_seconds_count[3m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: More than 5% of requests to the engine fail.

      # An observer fails no write for the registry.
      - alert: CreateonceRegistryRed
        expr: max by (job) (createonce_registry_health{status="red"} unless on (job, instance) createonce_observing == 1) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A primary shard of the registry is missing.

      - alert: CreateonceRegistryYellow
        expr: max by (job) (createonce_registry_health{status="yellow"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A replica of the registry is missing.

      - alert: CreateonceBusy
        expr: sum by (job) (rate(createonce_refusals_total{reason="busy"}[3m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Clients keep getting 429.

      - alert: CreateonceDocumentsRefused
        expr: sum by (job, reason) (increase(createonce_refusals_total{reason=~"differs|move|too_large"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Documents were refused, and their senders may drop them.

      # An observer lets duplicates through, and upkeep may find them after it has gone.
      - alert: CreateonceDuplicatesFound
        expr: |
          sum by (job) (increase(createonce_upkeep_total{work="duplicates"}[1h])) > 0
          unless on (job) max by (job) (max_over_time(createonce_observing[2h])) == 1
        labels: {severity: warning}
        annotations:
          summary: Writes around the guard have made duplicates.

      # A serve that does no upkeep has neither a success nor a failure.
      - alert: CreateonceUpkeepStalled
        expr: |
          time() - max by (job) (createonce_upkeep_last_success_timestamp_seconds) > 900
          and on (job) (
            max by (job) (createonce_upkeep_last_success_timestamp_seconds) > 0
            or sum by (job) (increase(createonce_upkeep_failures_total[10m])) > 0
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No round of upkeep has finished lately.
