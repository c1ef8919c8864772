{{/* Binds subjects to the role of the same name: a Role where a namespace is given, else a ClusterRole. */}}
{{- define "yc-node.binding" -}}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ . }}
  {{- end }}
  labels:
    {{- include "yc-node.labels" (list $.root .component) | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .name }}
subjects:
  {{- toYaml .subjects | nindent 2 }}
{{- end }}

{{/* A binding of the controller's, and its role up to the list of rules, which the caller adds. */}}
{{- define "yc-node.controllerRole" -}}
{{ include "yc-node.binding" (merge (dict "component" "controller") .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ empty .namespace | ternary "ClusterRole" "Role" }}
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ . }}
  {{- end }}
  labels:
    {{- include "yc-node.labels" (list $.root "controller") | nindent 4 }}
rules:
{{- end }}
