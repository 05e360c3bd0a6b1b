{{- if .Values.metrics.prometheusRule.enabled }}
{{- $here := printf "namespace=%q" .Release.Namespace }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "metasync.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "metasync.labels" (list . .Values.metrics.prometheusRule.labels) | nindent 4 }}
spec:
  groups:
    - name: metasync
      rules:
        {{- range include "metasync.shards" . | fromJsonArray }}
        - alert: MetasyncNoLeader
          expr: absent(metasync_leader{ {{- $here }}, shard={{ quote .name }}} == 1)
          for: 5m
          labels:
            severity: critical
            namespace: {{ $.Release.Namespace | quote }}
            deployment: {{ .deployment }}
          annotations:
            summary: No pod of {{ .deployment }} holds the Lease, so its rules sync nothing.
        {{- end }}
        - alert: MetasyncRuleNotReady
          expr: max by (namespace, rule) (metasync_rule_ready{ {{- $here }}, reason!~"Suspended|DryRun|AwaitingApproval|LimitExceeded"}) == 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: Rule {{ "{{ $labels.rule }}" }} is not ready. Its status says why.
        - alert: MetasyncLimitExceeded
          expr: max by (namespace, rule) (metasync_rule_ready{ {{- $here }}, reason="LimitExceeded"}) == 0
          for: 1m
          labels:
            severity: warning
          annotations:
            summary: Rule {{ "{{ $labels.rule }}" }} holds back removals or changes. Undo their cause, or run metasync approve.
        - alert: MetasyncWritesFailing
          expr: |-
            sum by (namespace, shard) (rate(metasync_writes_total{ {{- $here }}, result="error"}[10m]))
              / sum by (namespace, shard) (rate(metasync_writes_total{ {{- $here }}}[10m])) > 0.1
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: More than a tenth of the writes fail.
        - alert: MetasyncWatchesFailing
          expr: sum by (namespace, shard, reason) (rate(metasync_watch_errors_total{ {{- $here }}}[5m])) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: Watches keep failing with {{ "{{ $labels.reason }}" }}.
        - alert: MetasyncFallingBehind
          expr: histogram_quantile(0.5, sum by (namespace, shard, le) (rate(metasync_event_to_write_seconds_bucket{ {{- $here }}}[10m]))) > 5
          for: 30m
          labels:
            severity: warning
          annotations:
            summary: Most changes take over 5 s to be written. Raise the write limits, or add a shard.
        {{- if include "metasync.admissionPort" . }}
        - alert: MetasyncReviewsFailing
          expr: sum by (namespace, shard) (increase(metasync_admission_reviews_total{ {{- $here }}, result=~"error|malformed"}[10m])) > 0
          labels:
            severity: warning
          annotations:
            summary: The webhook could not review a request, so its keys were not guarded.
        - alert: MetasyncWebhookUnreachable
          {{- /* These series begin with the first failure, which `increase` does not see. */}}
          expr: |-
            {{- range $index, $count := list "fail_open_count" "rejection_count" }}
            {{- $series := printf `apiserver_admission_webhook_%s{name=~".+[.]metasync[.]dev"}` $count }}
            {{ if $index }}or {{ end }}sum by (name) (increase({{ $series }}[10m])) > 0
            or sum by (name) (({{ $series }} unless {{ $series }} offset 10m) and on (job, instance) up offset 10m == 1)
            {{- end }}
          labels:
            severity: warning
            namespace: {{ .Release.Namespace | quote }}
          annotations:
            summary: The API server's calls to {{ "{{ $labels.name }}" }} fail. Check the pods, and the network to them.
        - alert: MetasyncAdmissionMissed
          expr: sum by (namespace, shard) (increase(metasync_admission_missed_total{ {{- $here }}}[10m])) > 0
          labels:
            severity: warning
          annotations:
            summary: A write got past the webhook, and a key had to be repaired. The change log names the target.
        {{- end }}
{{- end }}
