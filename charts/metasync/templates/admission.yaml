{{- /*
The operator fills in each Secret and configuration. They are rendered without `data` and `webhooks`, so that an
upgrade leaves those alone, and an uninstall still removes the objects.
*/}}
{{- define "metasync.rbac.webhookConfigurations" }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: {{ toJson . }}
  # Without `create`, an operator that is still stopping cannot bring one back after an uninstall.
  verbs: [list, watch, patch]
{{- end }}

{{- define "metasync.rbac.webhookSecrets" }}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: {{ toJson . }}
  verbs: [list, watch, patch, create]
{{- end }}

{{- if include "metasync.admissionPort" . }}
{{- if eq (include "metasync.admissionPort" .) (toString (int .Values.operator.port)) }}
{{- fail "admission.port must differ from operator.port" }}
{{- end }}
{{- $configurations := list }}
{{- $secrets := list }}
{{- range include "metasync.shards" . | fromJsonArray }}
{{- $configurations = append $configurations .configuration }}
{{- $secrets = append $secrets (printf "%s-admission" .lease) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ .configuration | quote }}
  labels: {{- include "metasync.labels" (list $) | nindent 4 }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ last $secrets }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "metasync.labels" (list $) | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .deployment }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "metasync.labels" (list $) | nindent 4 }}
spec:
  selector: {{- toYaml .selector | nindent 4 }}
  ports:
    - name: https
      port: 443
      # By name, which leaves out the pods from before admission was enabled.
      targetPort: admission
{{- end }}
{{- if .Values.rbac.create }}
{{- $name := printf "%s-admission" (include "metasync.fullname" .) }}
{{- $account := include "metasync.serviceAccountName" . }}
{{ include "metasync.grant" (dict "root" . "account" $account "name" $name
  "rules" (include "metasync.rbac.webhookConfigurations" $configurations)) }}
{{ include "metasync.grant" (dict "root" . "account" $account "name" $name
  "namespace" .Release.Namespace "rules" (include "metasync.rbac.webhookSecrets" $secrets)) }}
{{- end }}
{{- end }}
