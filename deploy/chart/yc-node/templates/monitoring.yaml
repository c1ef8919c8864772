{{- $monitoring := .Values.monitoring }}
{{- range $component := list "agent" "pruner" "controller" }}
{{- if and $monitoring.podMonitors.enabled (get $.Values $component | default dict).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: yc-node-{{ $component }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- merge (include "yc-node.labels" $component | fromYaml) ($monitoring.podMonitors.labels | default dict) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "yc-node.labels" $component | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ quote $monitoring.podMonitors.interval }}
      relabelings:
        # Alerts and panels then name the Node, not its address.
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: instance
{{- end }}
{{- end }}
{{- if $monitoring.rules.enabled }}
{{- $groups := (.Files.Get "files/agent-alerts.yaml" | fromYaml).groups }}
{{- /* Without a pruner, the alert for a missing leader would never end. */}}
{{- if or .Values.pruner.enabled .Values.rbac.prunerUser }}
  {{- $groups = concat $groups (.Files.Get "files/pruner-alerts.yaml" | fromYaml).groups }}
{{- end }}
{{- if or (.Values.controller | default dict).enabled .Values.rbac.controllerUser }}
  {{- $groups = concat $groups (.Files.Get "files/controller-alerts.yaml" | fromYaml).groups }}
{{- end }}
{{- range $groups }}
  {{- range .rules }}
    {{- $_ := set .annotations "runbook_url" (replace "docs/troubleshooting.md" $monitoring.rules.runbookURL .annotations.runbook_url) }}
  {{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: yc-node
  namespace: {{ .Release.Namespace }}
  labels:
    {{- merge (include "yc-node.labels" "monitoring" | fromYaml) ($monitoring.rules.labels | default dict) | toYaml | nindent 4 }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
{{- if $monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: yc-node-dashboard
  namespace: {{ .Release.Namespace }}
  labels:
    {{- merge (include "yc-node.labels" "monitoring" | fromYaml) ($monitoring.dashboard.labels | default dict) | toYaml | nindent 4 }}
data:
  yc-node.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
