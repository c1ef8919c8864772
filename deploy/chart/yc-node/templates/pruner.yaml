{{- if .Values.pruner.enabled }}
{{- $pruner := .Values.pruner }}
{{- $shared := dict "root" . "program" $pruner -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: yc-node-pruner
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "yc-node.labels" "pruner" | nindent 4 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: yc-node-pruner
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "yc-node.labels" "pruner" | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "yc-node.labels" "pruner" | nindent 6 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: yc-node-pruner
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "yc-node.labels" "pruner" | nindent 4 }}
spec:
  replicas: {{ $pruner.replicas }}
  selector:
    matchLabels:
      {{- include "yc-node.labels" "pruner" | nindent 6 }}
  # A new pod may need an old one's host port. All old pods go at once, since a replica
  # that is Pending, or on a dead node, would otherwise keep the last of them running.
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 100%
  template:
    metadata:
      labels:
        {{- include "yc-node.labels" "pruner" | nindent 8 }}
      {{- with $pruner.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: yc-node-pruner
      {{- include "yc-node.pod" $pruner | nindent 6 }}
      tolerations:
        {{- include "yc-node.centralTolerations" $pruner | nindent 8 }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "yc-node.labels" "pruner" | nindent 14 }}
        {{- end }}
      containers:
        - name: pruner
          {{- include "yc-node.container" $shared | nindent 10 }}
          {{- include "yc-node.settings" $shared | nindent 10 }}
            {{- with $pruner.folderIDs }}
            - name: YC_NODE_FOLDER_ID
              value: {{ join "," . | quote }}
            {{- end }}
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            {{- with $pruner.existingSecret }}
            - name: YC_NODE_CREDENTIALS_DIR
              value: /etc/yc-node/credentials
            - name: YANDEX_CLOUD_FOLDER_ID
              valueFrom:
                secretKeyRef:
                  name: {{ quote . }}
                  key: folder-id
                  optional: true
            {{- end }}
            {{- with $pruner.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- if or $pruner.existingSecret $pruner.extraVolumeMounts }}
          volumeMounts:
            {{- if $pruner.existingSecret }}
            - name: credentials
              mountPath: /etc/yc-node/credentials
              readOnly: true
            {{- end }}
            {{- with $pruner.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
      {{- if or $pruner.existingSecret $pruner.extraVolumes }}
      volumes:
        {{- with $pruner.existingSecret }}
        - name: credentials
          secret:
            secretName: {{ quote . }}
            defaultMode: 0440
        {{- end }}
        {{- with $pruner.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
{{- end }}
