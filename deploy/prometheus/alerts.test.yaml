# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: Two healthy nodes with half a spool, a daily window and old failures raise nothing
    interval: 1m
    input_series:
      - {series: 'ruleweir_spool_limit_bytes{instance="a"}', values: 100x40}
      - {series: 'ruleweir_spool_limit_bytes{instance="b"}', values: 100x40}
      - {series: 'ruleweir_spool_bytes{instance="a", rule="r"}', values: 50x40}
      - {series: 'ruleweir_spool_bytes{instance="b", rule="r"}', values: 50x40}
      - {series: 'ruleweir_spool_age_seconds{instance="a", rule="r"}', values: 86400x40}
      - {series: 'ruleweir_failed_runs_total{instance="a", rule="r"}', values: 7x40}
      - {series: 'ruleweir_rescued_total{instance="a", rule="r"}', values: 7x40}
      - {series: 'ruleweir_dead_letters{instance="a", rule="r"}', values: 7x20 0x20}
      - {series: 'ruleweir_problem{instance="a", rule="r"}', values: 0x25 1x8 0x6}
      - {series: 'ruleweir_parked{instance="a", rule="r"}', values: 0x40}
      - {series: 'ruleweir_notices{instance="a", rule="r"}', values: 0x20 1x10 0x8}
      - {series: 'ruleweir_lost_nodes{instance="a"}', values: 0x40}
      - {series: 'ruleweir_refused_files{instance="a"}', values: 0x40}
      - {series: 'ruleweir_overdue_seconds{instance="a"}', values: 1x40}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[40m])
        eval_time: 40m
        exp_samples: []

  - name: Each fault raises its alert once, however many nodes report it
    interval: 1m
    input_series:
      - {series: 'ruleweir_spool_limit_bytes{instance="a"}', values: 100x20}
      - {series: 'ruleweir_spool_limit_bytes{instance="b"}', values: 100x20}
      - {series: 'ruleweir_spool_bytes{instance="a", rule="filling"}', values: 80x20}
      - {series: 'ruleweir_spool_bytes{instance="b", rule="filling"}', values: 80x20}
      - {series: 'ruleweir_spool_bytes{instance="a", rule="full"}', values: 100x20}
      - {series: 'ruleweir_spool_age_seconds{instance="a", rule="r"}', values: 100000x20}
      - {series: 'ruleweir_failed_runs_total{instance="a", rule="r"}', values: 0x15 1x4}
      - {series: 'ruleweir_rescued_total{instance="a", rule="r"}', values: 0x15 1x4}
      - {series: 'ruleweir_dead_letters{instance="a", rule="r"}', values: 7x15 8x4}
      - {series: 'ruleweir_problem{instance="a", rule="r"}', values: 1x20}
      - {series: 'ruleweir_problem{instance="b", rule="r"}', values: 1x20}
      - {series: 'ruleweir_parked{instance="a", rule="r"}', values: 3x20}
      - {series: 'ruleweir_notices{instance="a", rule="r"}', values: 2x20}
      - {series: 'ruleweir_engine_notices{instance="a"}', values: 1x20}
      - {series: 'ruleweir_lost_nodes{instance="a"}', values: 1x20}
      - {series: 'ruleweir_lost_nodes{instance="b"}', values: 1x20}
      - {series: 'ruleweir_refused_files{instance="a"}', values: 1x20}
      - {series: 'ruleweir_overdue_seconds{instance="a"}', values: 0+60x20}
    promql_expr_test:
      - expr: count by (alertname, rule) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="RuleweirNodeLost"}', value: 1}
          - {labels: '{alertname="RuleweirTicksOverdue"}', value: 1}
          - {labels: '{alertname="RuleweirSpoolFull", rule="full"}', value: 1}
          - {labels: '{alertname="RuleweirSpoolFilling", rule="full"}', value: 1}
          - {labels: '{alertname="RuleweirSpoolFilling", rule="filling"}', value: 1}
          - {labels: '{alertname="RuleweirSpoolStale", rule="r"}', value: 1}
          - {labels: '{alertname="RuleweirRuleInTrouble", rule="r"}', value: 1}
          - {labels: '{alertname="RuleweirBatchesParked", rule="r"}', value: 1}
          - {labels: '{alertname="RuleweirRunsFailed", rule="r"}', value: 1}
          - {labels: '{alertname="RuleweirNewDeadLetters", rule="r"}', value: 1}
          - {labels: '{alertname="RuleweirValuesRescued", rule="r"}', value: 1}
          - {labels: '{alertname="RuleweirNotice", rule="r"}', value: 1}
          - {labels: '{alertname="RuleweirNotice"}', value: 1}
          - {labels: '{alertname="RuleweirFileRefused"}', value: 1}
    alert_rule_test:
      - alertname: RuleweirBatchesParked
        eval_time: 20m
        exp_alerts:
          - exp_labels: {rule: r, severity: warning}
            exp_annotations:
              summary: r has parked messages.
              description: Correct the rule, or cure the fault and run `ruleweir retry`.

  - name: Only the last node's silence is an absence
    interval: 1m
    input_series:
      - {series: 'ruleweir_spool_limit_bytes{instance="a"}', values: 100 stale}
      - {series: 'ruleweir_spool_limit_bytes{instance="b"}', values: 100x10 stale}
    promql_expr_test:
      - expr: ALERTS
        eval_time: 10m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="RuleweirAbsent"}', value: 1}
