{{- /*
Before an uninstall: unregister the webhook, so that no write waits for it; stop the operator, so that it
removes no key; take its finalizer off every rule, so that none waits for an operator that has gone; and
delete the rules that came from the values.
*/}}
{{- define "metasync.rbac.releaseRules" }}
- apiGroups: [metasync.dev]
  resources: [clustersyncrules, syncrules]
  verbs: [list, patch]
{{- with .rules }}
- apiGroups: [metasync.dev]
  resources: [clustersyncrules]
  resourceNames: {{ toJson . }}
  verbs: [delete]
{{- end }}
{{- with .configurations }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: {{ toJson . }}
  verbs: [delete]
{{- end }}
{{- end }}

{{- define "metasync.rbac.stopOperator" }}
- apiGroups: [apps]
  resources: [deployments]
  resourceNames: {{ toJson . }}
  verbs: [get, delete]
{{- end }}

{{- if include "metasync.hasUninstallHook" . }}
{{- $name := printf "%s-uninstall" (include "metasync.fullname" .) }}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $args := list "uninstall" }}
{{- $deployments := list }}
{{- $configurations := list }}
{{- range include "metasync.shards" . | fromJsonArray }}
{{- $deployments = append $deployments .deployment }}
{{- $args = append $args (printf "--deployment=%s" .deployment) }}
{{- if include "metasync.admissionPort" $ }}
{{- $configurations = append $configurations .configuration }}
{{- $args = append $args (printf "--delete-webhook-configuration=%s" .configuration) }}
{{- end }}
{{- end }}
{{- $rules := list }}
{{- range $rule, $settings := .Values.rules }}
{{- if $settings }}
{{- $rules = append $rules $rule }}
{{- $args = append $args (printf "--delete-rule=%s" $rule) }}
{{- end }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "metasync.labels" (list .) | nindent 4 }}
  annotations: {{- toYaml $hook | nindent 4 }}
{{ include "metasync.grant" (dict "root" . "account" $name "name" $name "annotations" $hook
  "rules" (include "metasync.rbac.releaseRules" (dict "rules" $rules "configurations" $configurations))) }}
{{ include "metasync.grant" (dict "root" . "account" $name "name" $name "annotations" $hook
  "namespace" .Release.Namespace "rules" (include "metasync.rbac.stopOperator" $deployments)) }}
{{ include "metasync.hookJob" (dict "root" . "name" $name "event" "pre-delete" "account" $name "args" $args) }}
{{- end }}
