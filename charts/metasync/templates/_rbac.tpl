{{/* The kinds of rbac.defaultTargets. */}}
{{- define "metasync.defaultTargets" -}}
- {apiGroups: [""], resources: [configmaps, persistentvolumeclaims, pods, services]}
- {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets]}
- {apiGroups: [batch], resources: [cronjobs, jobs]}
- {apiGroups: [networking.k8s.io], resources: [ingresses]}
{{- end }}

{{/*
A role and its binding to an account of the release's namespace. Takes root, name, account and rules;
optionally annotations, and a namespace, without which the role is a ClusterRole.
*/}}
{{- define "metasync.grant" -}}
{{- $kind := .namespace | empty | ternary "ClusterRole" "Role" }}
{{- $metadata := pick . "name" "namespace" "annotations" }}
{{- $_ := set $metadata "labels" (include "metasync.labels" (list .root) | fromYaml) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- .rules | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .name }}
subjects:
  - kind: ServiceAccount
    name: {{ .account | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}
