{{- define "yc-node.agentAccount" -}}
{{ printf "system:serviceaccount:%s:yc-node-agent" .Release.Namespace | toJson }}
{{- end }}

{{/* The start of a policy's spec: who is an agent. More matchConditions may follow. */}}
{{- define "yc-node.agentsOnly" -}}
failurePolicy: Fail
matchConditions:
  - name: agents-only
    expression: >-
      request.userInfo.username == {{ include "yc-node.agentAccount" . }} ||
      request.userInfo.username.startsWith('yc-node-agent:') ||
      'yc-node-agents' in request.userInfo.?groups.orValue([])
{{- end }}

{{/* CEL for the name of an agent's Node. It is empty for a credential that is bound to no node. */}}
{{- define "yc-node.ownNode" -}}
(request.userInfo.username == {{ include "yc-node.agentAccount" . }}
  ? request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
  : request.userInfo.username.startsWith('yc-node-agent:')
    ? request.userInfo.username.substring(size('yc-node-agent:'))
    : '')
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

{{/*
CEL that is true if the map at `path` has changed only in keys for which `open` holds.
A matchCondition has no variables, so all() over a list of one names the two maps.
With `small` values, comparing them is cheaper than `open`, and goes first.
*/}}
{{- define "yc-node.onlyOpenChanges" -}}
[dyn(object).?{{ .path }}.orValue({})].all(new, [dyn(oldObject).?{{ .path }}.orValue({})].all(old,
  {{- if .small }}
  new.all(key, key in old && new[key] == old[key] || {{ .open }}) &&
  {{- else }}
  new.all(key, {{ .open }} || key in old && new[key] == old[key]) &&
  {{- end }}
  old.all(key, key in new || {{ .open }})))
{{- end }}
