{{/* The start of a policy's spec: who is an agent, and the variable ownNode. */}}
{{- define "yc-node.agentIdentity" -}}
{{- $serviceAccount := printf "system:serviceaccount:%s:yc-node-agent" .Release.Namespace | toJson -}}
failurePolicy: Fail
matchConditions:
  - name: agents-only
    expression: >-
      request.userInfo.username == {{ $serviceAccount }} ||
      request.userInfo.username.startsWith('yc-node-agent:') ||
      'yc-node-agents' in request.userInfo.?groups.orValue([])
variables:
  # Empty for a credential that is bound to no node.
  - name: ownNode
    expression: >-
      request.userInfo.username == {{ $serviceAccount }}
        ? request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
        : request.userInfo.username.startsWith('yc-node-agent:')
          ? request.userInfo.username.substring(size('yc-node-agent:'))
          : ''
{{- end }}

{{- define "yc-node.boundToNode" -}}
- expression: variables.ownNode != ''
  reason: Forbidden
  message: >-
    this credential is bound to no node: an agent needs the token of a pod on its
    node, or a certificate for the user yc-node-agent:<node name>
{{- end }}

{{/* Puts the policy in force. Takes root and name. */}}
{{- define "yc-node.policyBinding" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .name }}
  labels:
    {{- include "yc-node.labels" (list $.root "agent") | nindent 4 }}
spec:
  policyName: {{ .name }}
  validationActions: [Deny]
{{- end }}

{{/*
CEL for the keys that were added, changed or removed in the map at `path`, less
those for which the CEL test `open` holds. It walks the keys that are there, so
it also covers fields that a later Kubernetes adds.
*/}}
{{- define "yc-node.closedChanges" -}}
{{- $new := printf "variables.new%s" .path }}
{{- $old := printf "variables.old%s" .path -}}
{{ $new }} == {{ $old }} ? [] : (
  {{ $new }}.filter(key, !(key in {{ $old }}) || {{ $new }}[key] != {{ $old }}[key]) +
  {{ $old }}.filter(key, !(key in {{ $new }}))
).filter(key, !({{ .open }}))
{{- end }}
