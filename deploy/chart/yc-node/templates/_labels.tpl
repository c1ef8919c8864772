{{/*
Names and labels carry no release name: a cluster has one yc-node, since the
Lease, the host ports and the certificate identities are fixed.
*/}}
{{- define "yc-node.selector" -}}
app.kubernetes.io/name: yc-node
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/*
An object's labels. Takes a list: the root context, the component, and any maps of
further labels. The selector's own labels win, so that no value can orphan a pod.
*/}}
{{- define "yc-node.labels" -}}
{{- $labels := deepCopy ((first .).Values.commonLabels | default dict) }}
{{- range slice . 2 }}
  {{- range $key, $value := . }}
    {{- $_ := set $labels $key $value }}
  {{- end }}
{{- end }}
{{- merge (include "yc-node.selector" (index . 1) | fromYaml) $labels | toYaml }}
{{- end }}
