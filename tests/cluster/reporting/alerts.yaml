# Cases for `promtool test rules`. metrics.rs renders rules.json from the chart, with the shard `big`.
rule_files: [rules.json]
tests:
  - name: a shard with only a standby has no leader
    interval: 1m
    input_series:
      - {series: 'metasync_leader{namespace="metasync-system", pod="a"}', values: 1x20}
      - {series: 'metasync_leader{namespace="metasync-system", pod="b"}', values: 0x20}
      - {series: 'metasync_leader{namespace="metasync-system", pod="c", shard="big"}', values: 1x5 0x14}
    alert_rule_test:
      - {alertname: MetasyncNoLeader, eval_time: 8m}
      - alertname: MetasyncNoLeader
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: metasync-system, deployment: metasync-shard-big}
            exp_annotations: {summary: "No pod of metasync-shard-big holds the Lease, so its rules sync nothing."}

  - name: a shard whose pods are gone has no leader
    interval: 1m
    input_series:
      - {series: 'metasync_leader{namespace="metasync-system", pod="c", shard="big"}', values: 1x20}
    alert_rule_test:
      - alertname: MetasyncNoLeader
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: metasync-system, deployment: metasync}
            exp_annotations: {summary: "No pod of metasync holds the Lease, so its rules sync nothing."}

  - name: a rule that is not ready alerts even as its reason changes, unless that is intended
    interval: 1m
    input_series:
      - {series: 'metasync_rule_ready{namespace="metasync-system", rule="a", reason="Forbidden"}', values: 0x9 stale}
      - {series: 'metasync_rule_ready{namespace="metasync-system", rule="a", reason="Conflict"}', values: _x10 0x10}
      - {series: 'metasync_rule_ready{namespace="metasync-system", rule="b", reason="Suspended"}', values: 0x20}
      - {series: 'metasync_rule_ready{namespace="metasync-system", rule="c", reason="Synced"}', values: 1x20}
    alert_rule_test:
      - {alertname: MetasyncRuleNotReady, eval_time: 14m}
      - alertname: MetasyncRuleNotReady
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: metasync-system, rule: a}
            exp_annotations: {summary: Rule a is not ready. Its status says why.}

  - name: a hold alerts soon, through one alert alone, and until it ends
    interval: 1m
    input_series:
      - series: 'metasync_rule_ready{namespace="metasync-system", rule="a", reason="LimitExceeded"}'
        values: 0x20 stale
      - {series: 'metasync_rule_ready{namespace="metasync-system", rule="a", reason="Synced"}', values: _x21 1x4}
      - {series: 'metasync_rule_ready{namespace="metasync-system", rule="b", reason="DryRun"}', values: 0x25}
    alert_rule_test:
      - {alertname: MetasyncLimitExceeded, eval_time: 0m}
      - alertname: MetasyncLimitExceeded
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: metasync-system, rule: a}
            exp_annotations:
              summary: Rule a holds back removals or changes. Undo their cause, or run metasync approve.
      - {alertname: MetasyncRuleNotReady, eval_time: 19m}
      - {alertname: MetasyncLimitExceeded, eval_time: 22m}

  - name: errors alert, and conflicts do not
    interval: 1m
    input_series:
      - {series: 'metasync_writes_total{namespace="metasync-system", result="success"}', values: 0+100x20}
      - {series: 'metasync_writes_total{namespace="metasync-system", result="conflict"}', values: 0+100x20}
      - {series: 'metasync_writes_total{namespace="metasync-system", result="error"}', values: 0+1x20}
      - {series: 'metasync_writes_total{namespace="metasync-system", shard="big", result="error"}', values: 0+1x20}
    alert_rule_test:
      - alertname: MetasyncWritesFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: metasync-system, shard: big}
            exp_annotations: {summary: More than a tenth of the writes fail.}

  - name: only watch errors that go on alert
    interval: 1m
    input_series:
      - {series: 'metasync_watch_errors_total{namespace="metasync-system", reason="Forbidden"}', values: 0+2x20}
      - {series: 'metasync_watch_errors_total{namespace="metasync-system", reason="KindNotFound"}', values: 0 5x19}
    alert_rule_test:
      - alertname: MetasyncWatchesFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: metasync-system, reason: Forbidden}
            exp_annotations: {summary: Watches keep failing with Forbidden.}

  - name: only the shard whose writes are late alerts
    interval: 1m
    input_series:
      - {series: 'metasync_event_to_write_seconds_bucket{namespace="metasync-system", le="1"}', values: 0+10x40}
      - {series: 'metasync_event_to_write_seconds_bucket{namespace="metasync-system", le="+Inf"}', values: 0+10x40}
      - series: 'metasync_event_to_write_seconds_bucket{namespace="metasync-system", shard="big", le="10"}'
        values: 0+1x40
      - series: 'metasync_event_to_write_seconds_bucket{namespace="metasync-system", shard="big", le="+Inf"}'
        values: 0+10x40
    alert_rule_test:
      - alertname: MetasyncFallingBehind
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: metasync-system, shard: big}
            exp_annotations:
              summary: Most changes take over 5 s to be written. Raise the write limits, or add a shard.

  - name: a review that fails alerts, and a caller without the token does not
    interval: 1m
    input_series:
      - {series: 'metasync_admission_reviews_total{namespace="metasync-system", result="patched"}', values: 0+9x20}
      - {series: 'metasync_admission_reviews_total{namespace="metasync-system", result="unauthorized"}', values: 0+9x20}
      - series: 'metasync_admission_reviews_total{namespace="metasync-system", shard="big", result="error"}'
        values: 0 0 1x18
      - {series: 'metasync_admission_missed_total{namespace="metasync-system"}', values: 0 0 1x18}
    alert_rule_test:
      - alertname: MetasyncReviewsFailing
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: metasync-system, shard: big}
            exp_annotations: {summary: "The webhook could not review a request, so its keys were not guarded."}
      - alertname: MetasyncAdmissionMissed
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: metasync-system}
            exp_annotations:
              summary: A write got past the webhook, and a key had to be repaired. The change log names the target.
      - {alertname: MetasyncReviewsFailing, eval_time: 15m}
      - {alertname: MetasyncAdmissionMissed, eval_time: 15m}

  - name: failed calls alert under either failure policy, and only those to our webhooks
    interval: 1m
    input_series:
      - {series: 'apiserver_admission_webhook_fail_open_count{name="update.metasync.dev"}', values: 1+1x5}
      - {series: 'apiserver_admission_webhook_rejection_count{name="fail-1.metasync.dev"}', values: 1+1x5}
      - {series: 'apiserver_admission_webhook_rejection_count{name="policy.example.com"}', values: 1+1x5}
    alert_rule_test:
      - alertname: MetasyncWebhookUnreachable
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: metasync-system, name: update.metasync.dev}
            exp_annotations:
              summary: The API server's calls to update.metasync.dev fail. Check the pods, and the network to them.
          - exp_labels: {severity: warning, namespace: metasync-system, name: fail-1.metasync.dev}
            exp_annotations:
              summary: The API server's calls to fail-1.metasync.dev fail. Check the pods, and the network to them.

  - name: the first failed call alerts, and a count from before the server was scraped does not
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 1x40}
      - {series: 'apiserver_admission_webhook_fail_open_count{instance="a", name="update.metasync.dev"}', values: _x15 1x24}
      - {series: 'up{instance="b"}', values: _x15 1x24}
      - {series: 'apiserver_admission_webhook_fail_open_count{instance="b", name="old.metasync.dev"}', values: _x15 7x24}
    alert_rule_test:
      - alertname: MetasyncWebhookUnreachable
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: metasync-system, name: update.metasync.dev}
            exp_annotations:
              summary: The API server's calls to update.metasync.dev fail. Check the pods, and the network to them.
      - {alertname: MetasyncWebhookUnreachable, eval_time: 30m}
