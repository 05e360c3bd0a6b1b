{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "metasync.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "metasync.labels" (list .) | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "metasync.releaseLabels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - port: http
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- if include "metasync.admissionPort" . }}
    - ports:
        - port: admission
      {{- with .Values.networkPolicy.admissionFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
  {{- with .Values.networkPolicy.egress }}
  egress: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
