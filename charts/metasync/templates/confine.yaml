{{- /* RBAC can grant a patch only of a whole object. These policies narrow that to what the operator does. */}}
{{- define "metasync.policy" }}
{{- $name := printf "%s-%s" (include "metasync.fullname" .root) .name }}
{{- $user := printf "system:serviceaccount:%s:%s" .root.Release.Namespace (include "metasync.serviceAccountName" .root) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "metasync.labels" (list .root) | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-metasync
      expression: {{ printf "request.userInfo.username == %q" $user | toJson }}
  {{- .spec | trim | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "metasync.labels" (list .root) | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}

{{- define "metasync.policy.kinds" }}
{{- range . }}
{{- $groups := has "*" .apiGroups | ternary (list "*") (uniq .apiGroups) }}
{{- $resources := has "*" .resources | ternary (list "*") (uniq .resources) }}
- {apiGroups: {{ toJson $groups }}, apiVersions: ["*"], resources: {{ toJson $resources }}, operations: [UPDATE]}
{{- end }}
{{- end }}

{{- define "metasync.policy.targets" }}
{{- $kinds := include "metasync.defaultTargets" . | fromYamlArray }}
{{- /* Otherwise edited-rules.yaml has no account but the operator's. */}}
{{- if .Values.rbac.create }}
{{- $kinds = append $kinds (dict "apiGroups" (list "metasync.dev") "resources" (list "clustersyncrules" "syncrules")) }}
{{- end }}
{{- /* An exemption holds in every namespace, so an entry for some of them gets none. */}}
{{- $exempt := list }}
{{- range .Values.rbac.extraTargets }}
{{- if not .namespaces }}
{{- $exempt = append $exempt . }}
{{- end }}
{{- end }}
matchConstraints:
  resourceRules:
    {{- include "metasync.policy.kinds" $kinds | indent 4 }}
  {{- with $exempt }}
  excludeResourceRules: {{- include "metasync.policy.kinds" . | indent 4 }}
  {{- end }}
variables:
  # The API server keeps the last three.
  - name: metadata
    expression: >-
      ['labels', 'annotations', 'managedFields', 'generation', 'resourceVersion'] +
      (request.resource.group == 'metasync.dev' ? ['finalizers'] : [])
validations:
  {{- /* Each part of an object, and its members that may differ. */}}
  {{- $keys := "['labels', 'annotations']" }}
  {{- range list
    (list "" "['metadata', 'spec']")
    (list ".?metadata" "variables.metadata")
    (list ".?spec" "['template', 'jobTemplate']")
    (list ".?spec.?template" "['metadata']")
    (list ".?spec.?template.?metadata" $keys)
    (list ".?spec.?jobTemplate" "['metadata', 'spec']")
    (list ".?spec.?jobTemplate.?metadata" $keys)
    (list ".?spec.?jobTemplate.?spec" "['template']")
    (list ".?spec.?jobTemplate.?spec.?template" "['metadata']")
    (list ".?spec.?jobTemplate.?spec.?template.?metadata" $keys) }}
  {{- $part := first . | empty | ternary "" (printf "%s.orValue({})" (first .)) }}
  - expression: >-
      [dyn(oldObject){{ $part }}].all(old, [dyn(object){{ $part }}].all(new,
      new.all(k, k in {{ last . }} || (k in old && old[k] == new[k])) && old.all(k, k in {{ last . }} || k in new)))
    reason: Forbidden
    message: >-
      metasync may change only labels and annotations; to let it change more, add this kind to the chart value
      rbac.extraTargets
  {{- end }}
{{- end }}

{{- define "metasync.policy.webhook" }}
{{- $services := dict }}
{{- $secrets := list }}
{{- range include "metasync.shards" . | fromJsonArray }}
{{- $_ := set $services .configuration .deployment }}
{{- $secrets = append $secrets (printf "%s-admission" .lease) }}
{{- end }}
matchConstraints:
  resourceRules:
    - apiGroups: [admissionregistration.k8s.io]
      apiVersions: ["*"]
      resources: [mutatingwebhookconfigurations]
      operations: [CREATE, UPDATE]
    - apiGroups: [""]
      apiVersions: ["*"]
      resources: [secrets]
      resourceNames: {{ toJson $secrets }}
      operations: [CREATE, UPDATE]
variables:
  - name: service
    expression: {{ printf "%s[?object.metadata.name].orValue('')" (toJson $services) | toJson }}
validations:
  - expression: >-
      dyn(object).?webhooks.orValue([]).all(webhook, has(webhook.clientConfig.service) &&
      webhook.clientConfig.service.name == variables.service && webhook.clientConfig.service.port == 443 &&
      webhook.clientConfig.service['namespace'] == {{ toJson .Release.Namespace }})
    reason: Forbidden
    message: metasync may point its webhook only at its own Service; the chart value rbac.confine decides that
  - expression: >-
      oldObject == null ? !has(object.metadata.finalizers) && !has(object.metadata.ownerReferences) :
      object.metadata.?finalizers == oldObject.metadata.?finalizers &&
      object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
    reason: Forbidden
    message: metasync may not give its webhook's configuration or Secret a finalizer or an owner
  # Kubernetes would fill one of another type with an account's token.
  - expression: oldObject != null || dyn(object).?type.orValue('Opaque') == 'Opaque'
    reason: Forbidden
    message: metasync may create only an Opaque Secret
{{- end }}

{{- if and .Values.rbac.confine (include "metasync.hasPolicies" .) }}
{{ include "metasync.policy" (dict "root" . "name" "targets" "spec" (include "metasync.policy.targets" .)) }}
{{- if include "metasync.admissionPort" . }}
{{ include "metasync.policy" (dict "root" . "name" "webhook" "spec" (include "metasync.policy.webhook" .)) }}
{{- end }}
{{- end }}
