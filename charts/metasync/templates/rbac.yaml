{{- /* Takes the root and a namespace, or "" for the entries that name none. */}}
{{- define "metasync.rbac.extra" }}
{{- $namespace := last . }}
{{- $rbac := (first .).Values.rbac }}
{{- range $rbac.extraSources }}
{{- if has $namespace (.namespaces | default (list "")) }}
- apiGroups: {{ toJson .apiGroups }}
  resources: {{ toJson .resources }}
  verbs: [get, list, watch]
{{- end }}
{{- end }}
{{- range $rbac.extraTargets }}
{{- if has $namespace (.namespaces | default (list "")) }}
- apiGroups: {{ toJson .apiGroups }}
  resources: {{ toJson .resources }}
  verbs: [get, list, watch, patch]
{{- end }}
{{- end }}
{{- end }}

{{- define "metasync.rbac.cluster" }}
- apiGroups: [metasync.dev]
  resources: [clustersyncrules, syncrules]
  verbs: [get, list, watch, patch]
- apiGroups: [metasync.dev]
  resources: [clustersyncrules/status, syncrules/status]
  verbs: [patch]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create, patch]
- apiGroups: [""]
  resources: [namespaces, nodes]
  verbs: [get, list, watch]
{{- if .Values.rbac.defaultTargets }}
{{- range include "metasync.defaultTargets" . | fromYamlArray }}
- apiGroups: {{ toJson .apiGroups }}
  resources: {{ toJson .resources }}
  verbs: [get, list, watch, patch]
{{- end }}
{{- end }}
{{- include "metasync.rbac.extra" (list . "") }}
{{- /* An empty resourceNames would mean every account. */}}
{{- with .Values.tenants.serviceAccountNames }}
- apiGroups: [""]
  resources: [serviceaccounts]
  resourceNames: {{ toJson . }}
  verbs: [impersonate]
{{- end }}
{{- end }}

{{- define "metasync.rbac.leases" }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames:
    {{- range include "metasync.shards" . | fromJsonArray }}
    - {{ .lease }}
    {{- end }}
  verbs: [get, update]
{{- end }}

{{- define "metasync.rbac.kubeconfigs" }}
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch]
{{- end }}

{{- if .Values.rbac.create }}
{{- $name := include "metasync.fullname" . }}
{{- $account := include "metasync.serviceAccountName" . }}
{{ include "metasync.grant" (dict "root" . "account" $account "name" (printf "%s-operator" $name)
  "rules" (include "metasync.rbac.cluster" .)) }}
{{ include "metasync.grant" (dict "root" . "account" $account "name" (printf "%s-leases" $name)
  "namespace" .Release.Namespace "rules" (include "metasync.rbac.leases" .)) }}
{{- $namespaces := list }}
{{- range concat (.Values.rbac.extraSources | default list) (.Values.rbac.extraTargets | default list) }}
{{- $namespaces = concat $namespaces (.namespaces | default list) }}
{{- end }}
{{- range uniq $namespaces }}
{{ include "metasync.grant" (dict "root" $ "account" $account "name" (printf "%s-operator" $name)
  "namespace" . "rules" (include "metasync.rbac.extra" (list $ .))) }}
{{- end }}
{{- range prepend (.Values.rbac.kubeConfigNamespaces | default list) .Release.Namespace | uniq }}
{{ include "metasync.grant" (dict "root" $ "account" $account "name" (printf "%s-kubeconfigs" $name)
  "namespace" . "rules" (include "metasync.rbac.kubeconfigs" $)) }}
{{- end }}
{{- end }}
