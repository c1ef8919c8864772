{{/*
The agent's tolerations. Other charts take an empty list as "the default", and so does
this one. Any other list gets the taints that the agent itself must get past.
*/}}
{{- define "yc-node.agentTolerations" -}}
{{- $tolerations := .tolerations | default (list (dict "operator" "Exists")) }}
{{- if not (has (dict "operator" "Exists") $tolerations) }}
  {{- $keys := list "node.cloudprovider.kubernetes.io/uninitialized" "node.cloudprovider.kubernetes.io/shutdown" "node.kubernetes.io/not-ready"
    "node-role.kubernetes.io/control-plane" "yc-node/maintenance" "yc-node/wrong-vm" "yc-node/hold" }}
  {{- $config := .config | default dict }}
  {{- range concat ($config.taints | default list) ($config.bootTaints | default list) }}
    {{- $keys = append $keys .key }}
  {{- end }}
  {{- range $keys }}
    {{- $tolerations = append $tolerations (dict "key" . "operator" "Exists") }}
  {{- end }}
{{- end }}
{{- $tolerations | uniq | toYaml }}
{{- end }}

{{/*
The tolerations of a central program. Takes that program's values.

They leave out not-ready. A kubelet that is shutting down rejects one replacement
after another, and only that taint tells the scheduler so.
*/}}
{{- define "yc-node.centralTolerations" -}}
{{- with .tolerations }}
{{- toYaml . }}
{{- else -}}
- {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
- {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists, effect: NoSchedule}
- {key: node.kubernetes.io/network-unavailable, operator: Exists, effect: NoSchedule}
# Only the pruner removes this one, so it must be able to come back to its own node.
- {key: node.cloudprovider.kubernetes.io/shutdown, operator: Exists, effect: NoSchedule}
# If the agent does not return to remove this one, the pruner must run to say so.
- {key: yc-node/hold, operator: Exists, effect: NoSchedule}
- {key: CriticalAddonsOnly, operator: Exists}
# By default a pod would stay on a dead node for 5 minutes before it is replaced.
- {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 10}
{{- end }}
{{- end }}
