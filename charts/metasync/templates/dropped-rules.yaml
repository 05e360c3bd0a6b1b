{{- /*
Deletes each rule of this release that is marked "keep" (see rules.yaml) and has left the values. A chart can delete
an object only as a hook that has succeeded.

With server-side apply, the rule itself becomes that hook. It must not be deleted first: Helm 4 would not wait for it
to go, and would then wait for a hook that is gone.

Otherwise a hook has to be a new object. So Helm deletes the rule, and creates a stand-in that selects no target.
*/}}
{{- if and .Release.IsUpgrade (.Capabilities.APIVersions.Has "metasync.dev/v1alpha1/ClusterSyncRule") }}
{{- range (lookup "metasync.dev/v1alpha1" "ClusterSyncRule" "" "").items }}
{{- $marks := pick (.metadata.annotations | default dict) "meta.helm.sh/release-name" "meta.helm.sh/release-namespace" "helm.sh/resource-policy" }}
{{- if and
  (eq (get $marks "meta.helm.sh/release-name") $.Release.Name)
  (eq (get $marks "meta.helm.sh/release-namespace") $.Release.Namespace)
  (eq (get $marks "helm.sh/resource-policy") "keep")
  (not .metadata.deletionTimestamp)
  (not (get ($.Values.rules | default dict) .metadata.name)) }}
{{- $applied := false }}
{{- range .metadata.managedFields }}
{{- if and (eq .operation "Apply") (hasKey (dig "f:metadata" "f:annotations" dict .fieldsV1) "f:helm.sh/resource-policy") }}
{{- $applied = not (hasPrefix "v3." $.Capabilities.HelmVersion.Version) }}
{{- end }}
{{- end }}
{{- if not $applied }}
{{- $nothing := dict "matchExpressions" (list
  (dict "key" "metasync.dev/dropped" "operator" "Exists")
  (dict "key" "metasync.dev/dropped" "operator" "DoesNotExist")) }}
{{- range .spec.targets }}{{ $_ := set . "selector" $nothing }}{{ end }}
{{- end }}
---
apiVersion: metasync.dev/v1alpha1
kind: ClusterSyncRule
metadata:
  name: {{ quote .metadata.name }}
  labels: {{ pick (.metadata.labels | default dict) "metasync.dev/shard" | toJson }}
  annotations:
    helm.sh/hook: post-upgrade
    {{- if $applied }}
    helm.sh/hook-delete-policy: hook-succeeded
    {{- toYaml $marks | nindent 4 }}
    {{- else }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    {{- end }}
spec: {{- toYaml .spec | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
