{{/* Matches a key under kubernetes.io or k8s.io. An annotation's key may have capitals. */}}
{{- define "yc-node.kubernetesKey" -}}
(?i)^([^/]*[.])?(kubernetes|k8s)[.]io/
{{- end }}

{{/*
The agent's --allowed-keys, as a JSON list: allowedKeys, and the keys of
agent.config that the agent would take as reserved. Its other keys stay out,
because a changed flag restarts every agent.
*/}}
{{- define "yc-node.agentKeys" -}}
{{- $config := .Values.agent.config | default dict }}
{{- $kubernetesKey := include "yc-node.kubernetesKey" . }}
{{- $declared := keys ($config.labels | default dict) ($config.annotations | default dict) }}
{{- range $config.taints }}
  {{- $declared = append $declared .key }}
{{- end }}
{{- range $config.bootTaints }}
  {{- if not (hasPrefix "yc-node/" .key) }}
    {{- $declared = append $declared .key }}
  {{- end }}
{{- end }}
{{- $keys := .Values.allowedKeys | default list }}
{{- range $declared }}
  {{- if or (regexMatch $kubernetesKey .) (hasPrefix "yc-node/" .) }}
    {{- $keys = append $keys . }}
  {{- end }}
{{- end }}
{{- $keys | uniq | sortAlpha | toJson }}
{{- end }}

{{/*
A CEL test of whether the operator has opened the variable `key`: the agent's
keys, and those of every taint in agent.config, so that it can be removed.
A JSON string is a CEL string, so no entry can become code.
*/}}
{{- define "yc-node.keyIsAllowed" -}}
{{- $config := .Values.agent.config | default dict }}
{{- $keys := include "yc-node.agentKeys" . | fromJsonArray }}
{{- range concat ($config.taints | default list) ($config.bootTaints | default list) }}
  {{- $keys = append $keys .key }}
{{- end }}
{{- $tests := list }}
{{- range $keys | uniq | sortAlpha }}
  {{- $tests = append $tests (printf (hasSuffix "/" . | ternary "key.startsWith(%s)" "key == %s") (toJson .)) }}
{{- end }}
{{- join " || " $tests | default "false" }}
{{- end }}
