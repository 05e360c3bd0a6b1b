{{- /*
Without server-side apply, so always in Helm 3, an upgrade that adopts a custom resource does not
change it. A rule that began as a hook (see rules.yaml) therefore gets its edits from a Job.
*/}}
{{- $edits := list }}
{{- $names := list }}
{{- if and .Release.IsUpgrade (.Capabilities.APIVersions.Has "metasync.dev/v1alpha1/ClusterSyncRule") }}
{{- range $name, $rule := .Values.rules }}
{{- $live := (lookup "metasync.dev/v1alpha1" "ClusterSyncRule" "" $name).metadata | default dict }}
{{- $applied := false }}
{{- range $live.managedFields }}
{{- if and (eq .operation "Apply") (hasKey .fieldsV1 "f:spec") }}{{ $applied = true }}{{ end }}
{{- end }}
{{- $checksum := toJson $rule | sha256sum }}
{{- if and $rule (not $applied) (ne $checksum (dig "annotations" "metasync.dev/values-checksum" $checksum $live)) }}
{{- $labels := omit $live.labels "metasync.dev/shard" }}
{{- with $rule.shard }}{{ $_ := set $labels "metasync.dev/shard" . }}{{ end }}
{{- $patch := list
  (dict "op" "add" "path" "/spec" "value" $rule.spec)
  (dict "op" "add" "path" "/metadata/labels" "value" $labels)
  (dict "op" "add" "path" "/metadata/annotations/metasync.dev~1values-checksum" "value" $checksum) }}
{{- $edits = append $edits (dict "rule" $name "patch" $patch | toJson) }}
{{- $names = append $names $name }}
{{- end }}
{{- end }}
{{- end }}

{{- with $edits }}
{{- $name := printf "%s-edit-rules" (include "metasync.fullname" $) }}
{{- $account := include "metasync.serviceAccountName" $ }}
{{- /* confine.yaml keeps the operator's own account from changing a spec. */}}
{{- if $.Values.rbac.create }}
{{- $account = $name }}
{{- $hook := dict "helm.sh/hook" "post-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "metasync.labels" (list $) | nindent 4 }}
  annotations: {{- toYaml $hook | nindent 4 }}
{{- $rights := dict "apiGroups" (list "metasync.dev") "resources" (list "clustersyncrules") "resourceNames" $names "verbs" (list "patch") }}
{{ include "metasync.grant" (dict "root" $ "account" $name "name" $name "annotations" $hook "rules" (toYaml (list $rights))) }}
{{- end }}
{{ include "metasync.hookJob" (dict "root" $ "name" $name "event" "post-upgrade" "account" $account "args" (prepend . "edit-rules")) }}
{{- end }}
