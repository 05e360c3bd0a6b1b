{{- $values := .Values }}
{{- $admissionPort := include "metasync.admissionPort" . }}
{{- $spread := $values.topologySpreadConstraints | default (list
  (dict "topologyKey" "kubernetes.io/hostname" "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway")
  (dict "topologyKey" "topology.kubernetes.io/zone" "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway")) }}
{{- $annotations := deepCopy ($values.podAnnotations | default dict) }}
{{- $volumes := $values.extraVolumes | default list }}
{{- $mounts := $values.extraVolumeMounts | default list }}
{{- with $values.credentialPlugins }}
{{- /* The operator reads the list once, so a change must replace the pods. */}}
{{- $_ := set $annotations "checksum/credential-plugins" (toJson . | sha256sum) }}
{{- $configMap := dict "name" (printf "%s-credential-plugins" (include "metasync.fullname" $)) }}
{{- $volumes = append $volumes (dict "name" "credential-plugins" "configMap" $configMap) }}
{{- $mounts = append $mounts (dict "name" "credential-plugins" "mountPath" "/etc/metasync" "readOnly" true) }}
{{- end }}
{{- range $shard := include "metasync.shards" . | fromJsonArray }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $shard.deployment }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "metasync.labels" (list $ $shard.selector) | nindent 4 }}
spec:
  replicas: {{ int $shard.replicaCount }}
  {{- if $admissionPort }}
  # An old pod stops only once a new one has answered reviews for long enough to be known to every API server.
  minReadySeconds: 5
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  {{- end }}
  selector:
    matchLabels: {{- toYaml $shard.selector | nindent 6 }}
  template:
    metadata:
      labels: {{- include "metasync.labels" (list $ $shard.selector $values.podLabels) | nindent 8 }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "metasync.serviceAccountName" $ | quote }}
      {{- include "metasync.podSettings" $ | nindent 6 }}
      {{- with $values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        {{- range $spread }}
        {{- $selector := .labelSelector | default (dict "matchLabels" $shard.selector) }}
        - {{ set (deepCopy .) "labelSelector" $selector | toYaml | indent 10 | trim }}
        {{- end }}
      {{- with $values.extraInitContainers }}
      initContainers:
        {{- range . }}
        {{- $context := .securityContext | default $values.securityContext | default dict }}
        - {{ set (deepCopy .) "securityContext" $context | toYaml | indent 10 | trim }}
        {{- end }}
      {{- end }}
      containers:
        - name: metasync
          {{- include "metasync.containerSettings" $ | nindent 10 }}
          {{- with $values.operator }}
          args:
            - run
            - --namespace={{ $.Release.Namespace }}
            - --listen={{ .listenHost }}:{{ int .port }}
            - --leader-elect
            - --log-format={{ .logFormat }}
            {{- if .logValues }}
            - --log-values
            {{- end }}
            {{- with $shard.name }}
            - --shard={{ . }}
            {{- end }}
            {{- if $admissionPort }}
            - --admission-listen={{ .listenHost }}:{{ $admissionPort }}
            - --admission-service={{ $shard.deployment }}
            {{- if ne $shard.configuration $shard.lease }}
            - --admission-configuration={{ $shard.configuration }}
            {{- end }}
            {{- end }}
            {{- with .concurrency }}
            - --concurrency={{ int . }}
            {{- end }}
            {{- with .maxWritesPerSecond }}
            - --max-writes-per-second={{ int . }}
            {{- end }}
            {{- with dig "memoryMiB" "each" 0 $values.tenants }}
            - --tenant-memory={{ int . }}
            {{- end }}
            {{- with dig "memoryMiB" "total" 0 $values.tenants }}
            - --all-tenants-memory={{ int . }}
            {{- end }}
            {{- range .systemDomains }}
            - --system-domain={{ . }}
            {{- end }}
            {{- if $values.credentialPlugins }}
            - --credential-plugins=/etc/metasync/credential-plugins.yaml
            {{- end }}
          ports:
            - name: http
              containerPort: {{ int .port }}
            {{- with $admissionPort }}
            - name: admission
              containerPort: {{ . }}
            {{- end }}
          {{- end }}
          env:
            {{- $names := list }}
            {{- range $values.extraEnv }}
            {{- $names = append $names .name }}
            {{- end }}
            {{- if not (has "RUST_LOG" $names) }}
            - name: RUST_LOG
              value: {{ $values.operator.logLevel }}
            {{- end }}
            {{- with $values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with $values.livenessProbe }}
          livenessProbe: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with $values.readinessProbe }}
          readinessProbe: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with $shard.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with $mounts }}
          volumeMounts: {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with $volumes }}
      volumes: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
