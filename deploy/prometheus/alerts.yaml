# Every node reports the values of the whole cluster, so take the max and never the sum.
groups:
  - name: ruleweir
    rules:
      - alert: RuleweirAbsent
        expr: absent(ruleweir_spool_limit_bytes)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No Ruleweir node reports metrics."
          description: "Read the engine's log, and run `ruleweir doctor`."

      - alert: RuleweirNodeLost
        expr: max(ruleweir_lost_nodes) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A node is lost, and its spool waits with it."
          description: "Find it with `ruleweir nodes`. Start it, or run `ruleweir drain` on its volume."

      - alert: RuleweirTicksOverdue
        expr: max(ruleweir_overdue_seconds) > 120
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A tick has waited over two minutes for its run."
          description: "Check the nodes' load, and the store."

      - alert: RuleweirSpoolFull
        expr: max by (rule) (ruleweir_spool_bytes) / scalar(max(ruleweir_spool_limit_bytes)) >= 0.95
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The spool of {{ $labels.rule }} is full, so messages wait in the broker."
          description: "`ruleweir status` says what holds its actions up."

      - alert: RuleweirSpoolFilling
        expr: max by (rule) (ruleweir_spool_bytes) / scalar(max(ruleweir_spool_limit_bytes)) > 0.75
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The spool of {{ $labels.rule }} is over three quarters full."
          description: "`ruleweir status` says what holds its actions up."

      - alert: RuleweirSpoolStale
        expr: max by (rule) (ruleweir_spool_age_seconds) > 25 * 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A message of {{ $labels.rule }} has been pending for over 25 hours."
          description: "Give its window a `maxWait`, or close it with `ruleweir flush`."

      - alert: RuleweirRuleInTrouble
        expr: max by (rule) (ruleweir_problem) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.rule }} has had a problem for ten minutes."
          description: "`ruleweir status` names it."

      - alert: RuleweirBatchesParked
        expr: max by (rule) (ruleweir_parked) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.rule }} has parked messages."
          description: "Correct the rule, or cure the fault and run `ruleweir retry`."

      - alert: RuleweirRunsFailed
        expr: max by (rule) (increase(ruleweir_failed_runs_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A run of {{ $labels.rule }} has failed."
          description: "`ruleweir history` gives the reason."

      - alert: RuleweirNewDeadLetters
        expr: max by (rule) (delta(ruleweir_dead_letters[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.rule }} has new dead letters."
          description: "`ruleweir dead list` gives the reasons."

      - alert: RuleweirValuesRescued
        expr: max by (rule) (increase(ruleweir_rescued_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Values of {{ $labels.rule }} missed their column and went to _rescued."
          description: "`ruleweir status` names the field and the fix."

      - alert: RuleweirNotice
        expr: max by (rule) (ruleweir_notices) > 0 or max(ruleweir_engine_notices) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.rule \"The engine\" }} has a notice."
          description: "`ruleweir status` says what to do, and `ruleweir dismiss` hides it."

      - alert: RuleweirFileRefused
        expr: max(ruleweir_refused_files) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A rule file is refused, so its edit is not in force."
          description: "`ruleweir status` gives the fault and its fix."
