{{- /*
Rules are ordinary objects of the release, with two exceptions.

Helm resolves every kind before it creates anything, so the install that brings the CRDs creates the
rules as hooks. They carry Helm's ownership marks, and the next upgrade adopts them in place
(in Helm 3 with the help of edited-rules.yaml).

Some rules are marked "keep", because Helm would otherwise delete them by accident:
those that began as hooks, on a rollback to that first revision; and all, on an uninstall that has no
hook to stop the operator first. dropped-rules.yaml deletes such a rule once it has left the values.
*/}}
{{- $served := .Capabilities.APIVersions.Has "metasync.dev/v1alpha1/ClusterSyncRule" }}
{{- $asHooks := and .Values.rules (not $served) (lookup "v1" "Namespace" "" "kube-system") }}
{{- $keepAll := and .Values.rules (or $asHooks (not (include "metasync.hasUninstallHook" .))) }}
{{- $crd := .Files.Get "files/crds/clustersyncrules.yaml" | fromYaml }}
{{- $schema := (first $crd.spec.versions).schema.openAPIV3Schema.properties.spec }}
{{- $shards := list }}
{{- range .Values.shards }}{{ $shards = append $shards .name }}{{ end }}
{{- range $name, $rule := .Values.rules }}
{{- if $rule }}
{{- include "metasync.refuseUnknownFields" (list (printf "rules.%s.spec" $name) $rule.spec $schema) }}
{{- $labels := dict }}
{{- with $rule.shard }}
{{- if not (has . $shards) }}{{ fail (printf "rules.%s.shard is %q, which is not in shards" $name .) }}{{ end }}
{{- $labels = dict "metasync.dev/shard" . }}
{{- end }}
{{- $live := dict }}
{{- if $served }}{{ $live = lookup "metasync.dev/v1alpha1" "ClusterSyncRule" "" $name }}{{ end }}
---
apiVersion: metasync.dev/v1alpha1
kind: ClusterSyncRule
metadata:
  name: {{ quote $name }}
  labels: {{- include "metasync.labels" (list $ $labels) | nindent 4 }}
  annotations:
    # Argo CD: create it after the CRDs and the operator, and leave it when the Application goes.
    argocd.argoproj.io/sync-wave: "1"
    argocd.argoproj.io/sync-options: SkipDryRunOnMissingResource=true,Delete=false
    {{- if or $keepAll (dig "metadata" "annotations" "helm.sh/resource-policy" "" $live) }}
    helm.sh/resource-policy: keep
    {{- end }}
    {{- if $asHooks }}
    helm.sh/hook: post-install,post-upgrade
    meta.helm.sh/release-name: {{ $.Release.Name | quote }}
    meta.helm.sh/release-namespace: {{ $.Release.Namespace | quote }}
    metasync.dev/values-checksum: {{ toJson $rule | sha256sum | quote }}
    {{- end }}
spec: {{- toYaml $rule.spec | nindent 2 }}
{{- end }}
{{- end }}

{{- /*
Without --wait, Helm gets to the hooks about as soon as the API server lists a new kind, and fails if
it is first. A chart cannot wait without running a pod, so Helm gets a few empty steps to go through.
*/}}
{{- if $asHooks }}
{{- range until 3 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "metasync.fullname" $ }}-await-crds-{{ . }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "metasync.labels" (list $) | nindent 4 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- end }}
