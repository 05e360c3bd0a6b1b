{{/* Short enough to leave room for "-shard-" and a shard's name. */}}
{{- define "metasync.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-metasync" .Release.Name) (contains "metasync" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 36 | trimSuffix "-" -}}
{{- end }}

{{- define "metasync.serviceAccountName" -}}
{{- $name := .Values.serviceAccount.name | default (printf "%s-operator" (include "metasync.fullname" .)) -}}
{{- if has $name (.Values.tenants.serviceAccountNames | default list) -}}
{{- fail (printf "tenants.serviceAccountNames lists %q, the operator's own account, so a SyncRule could act with the operator's rights; remove it there, or change serviceAccount.name" $name) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{- define "metasync.image" -}}
{{- with .Values.image -}}
{{- if .digest }}{{ .repository }}@{{ .digest }}{{ else }}{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ end -}}
{{- end -}}
{{- end }}

{{- define "metasync.releaseLabels" -}}
app.kubernetes.io/name: metasync
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Selects the operator's pods of every shard. */}}
{{- define "metasync.operatorLabels" -}}
{{ include "metasync.releaseLabels" . }}
app.kubernetes.io/component: operator
{{- end }}

{{/* The labels of an object. Takes the root, then maps of more labels; the earlier map wins. */}}
{{- define "metasync.labels" -}}
{{- $root := first . -}}
{{- $labels := include "metasync.releaseLabels" $root | fromYaml -}}
{{- $_ := set $labels "app.kubernetes.io/version" $root.Chart.AppVersion -}}
{{- $_ = set $labels "app.kubernetes.io/managed-by" $root.Release.Service -}}
{{- $_ = set $labels "helm.sh/chart" (printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_" | trunc 63) -}}
{{- range append (rest .) $root.Values.commonLabels -}}
{{- range $key, $value := . -}}
{{- if not (hasKey $labels $key) }}{{ $_ = set $labels $key $value }}{{ end -}}
{{- end -}}
{{- end -}}
{{- toYaml $labels -}}
{{- end }}

{{/* A JSON list with an entry for each Deployment. The main one is the shard named "". */}}
{{- define "metasync.shards" -}}
{{- $shards := list -}}
{{- $names := list -}}
{{- range prepend (.Values.shards | default list) (dict "name" "") -}}
{{- if has .name $names }}{{ fail (printf "shards lists %q twice" .name) }}{{ end -}}
{{- $names = append $names .name -}}
{{- $shards = append $shards (dict
  "name" .name
  "deployment" (printf "%s%s" (include "metasync.fullname" $) (.name | empty | ternary "" (printf "-shard-%s" .name)))
  "lease" (printf "metasync-%s" .name | trimSuffix "-")
  "configuration" (printf "%s-%s" ($.Values.admission.configurationName | default "metasync") .name | trimSuffix "-")
  "selector" (set (include "metasync.operatorLabels" $ | fromYaml) "metasync.dev/shard" .name)
  "replicaCount" (dig "replicaCount" $.Values.replicaCount .)
  "resources" (.resources | default $.Values.resources)) -}}
{{- end -}}
{{- toJson $shards -}}
{{- end }}

{{/* What the pods of the operator and of the uninstall hook have in common. */}}
{{- define "metasync.podSettings" -}}
{{- $settings := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" -}}
{{- $_ := set $settings "securityContext" .Values.podSecurityContext -}}
enableServiceLinks: false
automountServiceAccountToken: true
{{- range $key, $value := $settings }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "metasync.containerSettings" -}}
image: {{ include "metasync.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{- with .Values.securityContext }}
securityContext: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/*
Not empty when the release has an uninstall hook. Its Job needs a kubelet, or the uninstall would hang.
`helm template` sees none, which also keeps the Job from running when that output is applied.
*/}}
{{- define "metasync.hasUninstallHook" -}}
{{- if .Values.rbac.create -}}
{{- range (lookup "v1" "Node" "" "").items -}}
{{- if dig "status" "nodeInfo" "kubeletVersion" "" . }}true{{ break }}{{ end -}}
{{- end -}}
{{- end -}}
{{- end }}

{{/* Takes a path, a value and its schema. Helm 3 would drop a misspelt `dryRun` with only a warning. */}}
{{- define "metasync.refuseUnknownFields" -}}
{{- $path := index . 0 }}{{ $value := index . 1 }}{{ $schema := index . 2 -}}
{{- if and $schema.properties (kindIs "map" $value) -}}
{{- range $key, $inner := $value -}}
{{- if not (hasKey $schema.properties $key) }}{{ fail (printf "%s has no field %q" $path $key) }}{{ end -}}
{{- include "metasync.refuseUnknownFields" (list (printf "%s.%s" $path $key) $inner (get $schema.properties $key)) -}}
{{- end -}}
{{- else if and (hasKey $schema "items") (kindIs "slice" $value) -}}
{{- range $index, $item := $value -}}
{{- include "metasync.refuseUnknownFields" (list (printf "%s[%d]" $path $index) $item $schema.items) -}}
{{- end -}}
{{- end -}}
{{- end }}
