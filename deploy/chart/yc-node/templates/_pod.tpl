{{/* What every program's pods share. Takes that program's values. */}}
{{- define "yc-node.pod" -}}
# A new node has no CNI and no cluster DNS.
hostNetwork: true
dnsPolicy: Default
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  # A host's D-Bus daemon drops users that it does not know, and every host knows nobody.
  runAsUser: 65534
  runAsGroup: 65534
  fsGroup: 65534
  seccompProfile:
    type: RuntimeDefault
  {{- with .seLinuxOptions }}
  seLinuxOptions:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- range $field, $value := pick . "priorityClassName" "imagePullSecrets" "nodeSelector" "affinity" }}
{{- if $value }}
{{ dict $field $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/*
An update strategy. Takes a list: the value, and the default rollingUpdate, which is
repeated for --reuse-values, since that brings an older chart's values.
*/}}
{{- define "yc-node.strategy" -}}
{{- $strategy := first . | default (dict "type" "RollingUpdate" "rollingUpdate" (last .)) }}
{{- has $strategy.type (list "OnDelete" "Recreate") | ternary (pick $strategy "type") $strategy | toYaml }}
{{- end }}

{{/* An image's full name. A repository that names its own registry keeps it. */}}
{{- define "yc-node.image" -}}
{{- $image := .program.image }}
{{- $registry := (.root.Values.global | default dict).imageRegistry | default "" | trim | trimSuffix "/" }}
{{- if and $registry (not (regexMatch "^(localhost|[^/]*[.:][^/]*)/" $image.repository)) }}{{ $registry }}/{{ end }}
{{- $image.repository }}:{{ $image.tag | default .root.Chart.AppVersion }}
{{- with $image.digest }}@{{ . }}{{ end }}
{{- end }}

{{/* What their containers share. Takes the root context and that program's values. */}}
{{- define "yc-node.container" -}}
image: {{ include "yc-node.image" . | quote }}
imagePullPolicy: {{ .program.image.pullPolicy }}
ports:
  - name: metrics
    containerPort: {{ .program.port }}
# The pod has no address of its own until its Node has one.
# A node that has just booted starts all its pods at once, and may be too busy for liveness.
startupProbe:
  httpGet: {host: 127.0.0.1, port: metrics, path: /healthz}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 150
livenessProbe:
  httpGet: {host: 127.0.0.1, port: metrics, path: /healthz}
  timeoutSeconds: 5
readinessProbe:
  httpGet: {host: 127.0.0.1, port: metrics, path: /readyz}
  timeoutSeconds: 5
{{- with .program.resources }}
resources:
  {{- toYaml . | nindent 2 }}
{{- end }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- if .needsDBus }}
  # The runtimes' default AppArmor profile forbids every D-Bus message.
  appArmorProfile:
    type: Unconfined
{{- end }}
{{- end }}

{{/*
A container's arguments, and the start of its environment. Settings are variables,
so that plan and doctor have them under kubectl exec. Takes what yc-node.container does,
and flags: settings by flag, of which empty ones are left out.
*/}}
{{- define "yc-node.settings" -}}
args:
  - --listen-address={{ if not .root.Values.monitoring.podMonitors.enabled }}127.0.0.1{{ end }}:{{ .program.port }}
  {{- with .program.extraArgs }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
env:
  {{- with .root.Values.apiServer }}
  - name: YC_NODE_API_SERVER
    value: {{ trim . | quote }}
  {{- end }}
  {{- with .root.Values.localAPIServer }}
  - name: YC_NODE_LOCAL_API_SERVER
    value: {{ trim . | quote }}
  {{- end }}
  {{- range $flag, $value := merge (dict "dry-run" .program.dryRun "log-level" .program.logLevel) .flags }}
  {{- if or $value (kindIs "float64" $value) (kindIs "int64" $value) }}
  - name: YC_NODE_{{ $flag | upper | replace "-" "_" }}
    value: {{ (kindIs "slice" $value) | ternary (join "," $value) $value | quote }}
  {{- end }}
  {{- end }}
{{- end }}
