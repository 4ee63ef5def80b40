# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]

tests:
  - name: an instance goes down
    interval: 1m
    input_series:
      - series: 'up{job="createonce", instance="a"}'
        values: 1x5 0x20
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{alertname="CreateonceDown"}', value: 1}]

  - name: no instance is scraped
    interval: 1m
    input_series:
      - series: 'createonce_observing{job="createonce", instance="a"}'
        values: 0x20
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{alertname="CreateonceDown"}', value: 1}]

  - name: the registry is blocked for a moment, and then for long
    interval: 1m
    input_series:
      - series: 'up{job="createonce", instance="a"}'
        values: 1x60
      - series: 'createonce_refusals_total{job="createonce", instance="a", reason="registry"}'
        values: 0 5x15 5+5x20
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 7m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="CreateonceWritesBlocked"}', value: 1}]

  - name: the engine fails rarely, and then often
    interval: 1m
    input_series:
      - series: 'up{job="createonce", instance="a"}'
        values: 1x60
      - series: 'createonce_upstream_errors_total{job="createonce", instance="a", cause="no_answer"}'
        values: 0+1x15 15+50x15
      - series: 'createonce_upstream_duration_seconds_count{job="createonce", instance="a", kind="write"}'
        values: 0+100x31
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 28m
        exp_samples: [{labels: '{alertname="CreateonceEngineFailing"}', value: 1}]

  - name: the registry is red
    interval: 1m
    input_series:
      - series: 'up{job="createonce", instance="a"}'
        values: 1x60
      - series: 'createonce_registry_health{job="createonce", instance="a", status="red"}'
        values: 0x5 1x10
      - series: 'createonce_observing{job="createonce", instance="a"}'
        values: 0x15
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{alertname="CreateonceRegistryRed"}', value: 1}]

  - name: the registry stays yellow
    interval: 1m
    input_series:
      - series: 'up{job="createonce", instance="a"}'
        values: 1x60
      - series: 'createonce_registry_health{job="createonce", instance="a", status="yellow"}'
        values: 1x40
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples: [{labels: '{alertname="CreateonceRegistryYellow"}', value: 1}]

  - name: clients are throttled
    interval: 1m
    input_series:
      - series: 'up{job="createonce", instance="a"}'
        values: 1x60
      - series: 'createonce_refusals_total{job="createonce", instance="a", reason="busy"}'
        values: 0+10x30
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{alertname="CreateonceBusy"}', value: 1}]

  - name: one document is refused
    interval: 1m
    input_series:
      - series: 'up{job="createonce", instance="a"}'
        values: 1x60
      - series: 'createonce_refusals_total{job="createonce", instance="a", reason="differs"}'
        values: 0x5 1x30
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples: [{labels: '{alertname="CreateonceDocumentsRefused"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []

  - name: upkeep finds a duplicate
    interval: 1m
    input_series:
      - series: 'up{job="createonce", instance="a"}'
        values: 1x60
      - series: 'createonce_upkeep_total{job="createonce", instance="a", work="duplicates"}'
        values: 0x5 1x10
      - series: 'createonce_observing{job="createonce", instance="a"}'
        values: 0x15
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{alertname="CreateonceDuplicatesFound"}', value: 1}]

  - name: upkeep stops
    interval: 1m
    input_series:
      - series: 'up{job="createonce", instance="a"}'
        values: 1x60
      - series: 'createonce_upkeep_last_success_timestamp_seconds{job="createonce", instance="a"}'
        values: 0+60x10 600x50
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples: [{labels: '{alertname="CreateonceUpkeepStalled"}', value: 1}]

  - name: upkeep has never worked
    interval: 1m
    input_series:
      - series: 'up{job="createonce", instance="a"}'
        values: 1x60
      - series: 'createonce_upkeep_last_success_timestamp_seconds{job="createonce", instance="a"}'
        values: 0x60
      - series: 'createonce_upkeep_failures_total{job="createonce", instance="a"}'
        values: 0+1x60
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples: [{labels: '{alertname="CreateonceUpkeepStalled"}', value: 1}]

  - name: a serve that does no upkeep
    interval: 1m
    input_series:
      - series: 'up{job="createonce", instance="a"}'
        values: 1x60
      - series: 'createonce_upkeep_last_success_timestamp_seconds{job="createonce", instance="a"}'
        values: 0x60
      - series: 'createonce_upkeep_failures_total{job="createonce", instance="a"}'
        values: 0x60
      - series: 'createonce_registry_health{job="createonce", instance="a", status="red"}'
        values: 0x60
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 55m
        exp_samples: []

  - name: a serve that observes, and then enforces
    interval: 1m
    input_series:
      - series: 'up{job="createonce", instance="a"}'
        values: 1x60
      - series: 'createonce_observing{job="createonce", instance="a"}'
        values: 1x30 0x30
      - series: 'createonce_upkeep_total{job="createonce", instance="a", work="duplicates"}'
        values: 0+5x35 175x25
      - series: 'createonce_registry_health{job="createonce", instance="a", status="red"}'
        values: 1x20 0x40
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 55m
        exp_samples: []
