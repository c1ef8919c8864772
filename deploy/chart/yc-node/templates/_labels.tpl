{{/*
Names and labels carry no release name: a cluster has one yc-node, since the
Lease, the host ports and the certificate identities are fixed.
*/}}
{{- define "yc-node.labels" -}}
app.kubernetes.io/name: yc-node
app.kubernetes.io/component: {{ . }}
{{- end }}
