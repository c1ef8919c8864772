{{/* Stops an install whose agent.config would be misspelled, or refused by every agent. */}}
{{- define "yc-node.checkConfig" -}}
{{- $values := dict }}
{{- range $section, $entries := pick . "labels" "annotations" }}
  {{- range $key, $value := $entries }}
    {{- $_ := set $values (printf "%s[%s]" $section $key) $value }}
  {{- end }}
{{- end }}
{{- $seen := list }}
{{- range $section, $taints := pick . "taints" "bootTaints" }}
  {{- range $taints }}
    {{- $taint := printf "%s:%s" .key .effect }}
    {{- if has $taint $seen }}
      {{- fail (printf "agent.config has the taint %s twice; keep one" $taint) }}
    {{- end }}
    {{- $seen = append $seen $taint }}
    {{- if hasKey . "value" }}
      {{- $_ := set $values (printf "%s[%s].value" $section .key) .value }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range $path, $value := $values }}
  {{- if not (kindIs "string" $value) }}
    {{- fail (printf "agent.config.%s is not a string. Helm has read it as %s and lost its spelling: put it in quotes (\"\" for no value), or use --set-string" $path (toJson $value)) }}
  {{- end }}
{{- end }}
{{- if and (or (dig "gates" "units" list .) (dig "gates" "nics" false .)) (not .bootTaints) }}
  {{- fail "agent.config.gates hold nothing back without a taint: add agent.config.bootTaints, such as {key: yc-node/booting, effect: NoSchedule}" }}
{{- end }}
{{- end }}
