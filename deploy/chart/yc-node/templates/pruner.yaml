{{- if .Values.pruner.enabled }}
{{- include "yc-node.central" (dict "root" . "name" "pruner" "program" .Values.pruner "flags" dict) }}
{{- end }}
