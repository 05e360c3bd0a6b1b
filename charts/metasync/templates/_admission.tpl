{{/* Not empty where Kubernetes has ValidatingAdmissionPolicy. */}}
{{- define "metasync.hasPolicies" -}}
{{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}true{{ end -}}
{{- end }}

{{/* Empty when admission is off. Unasked, it runs only where the chart can both grant and confine its rights. */}}
{{- define "metasync.admissionPort" -}}
{{- $enabled := .Values.admission.enabled -}}
{{- if not (kindIs "bool" $enabled) }}{{ $enabled = and .Values.rbac.create (include "metasync.hasPolicies" .) }}{{ end -}}
{{- if $enabled }}{{ .Values.admission.port | int }}{{ end -}}
{{- end }}
