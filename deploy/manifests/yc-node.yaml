# The admission policy, RBAC, the agent and the pruner.
# Generated from deploy/chart/yc-node by `make manifests`. Do not edit.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: yc-node-agent
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/name: yc-node
spec:
  matchConstraints:
    resourceRules:
      # A write to nodes/status can change labels and annotations too.
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [nodes, nodes/status]
        operations: [CREATE, UPDATE, DELETE]
  failurePolicy: Fail
  matchConditions:
    - name: agents-only
      expression: >-
        request.userInfo.username == "system:serviceaccount:kube-system:yc-node-agent" ||
        request.userInfo.username.startsWith('yc-node-agent:') ||
        'yc-node-agents' in request.userInfo.?groups.orValue([])
  variables:
    # Empty for a credential that is bound to no node.
    - name: ownNode
      expression: >-
        request.userInfo.username == "system:serviceaccount:kube-system:yc-node-agent"
          ? request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
          : request.userInfo.username.startsWith('yc-node-agent:')
            ? request.userInfo.username.substring(size('yc-node-agent:'))
            : ''
    - name: newAnnotations
      expression: dyn(object).?metadata.?annotations.orValue({})
    - name: newLabels
      expression: dyn(object).?metadata.?labels.orValue({})
    - name: newMetadata
      expression: dyn(object).?metadata.orValue({})
    - name: newSpec
      expression: dyn(object).?spec.orValue({})
    - name: newStatus
      expression: dyn(object).?status.orValue({})
    - name: newTaints
      expression: dyn(object).?spec.?taints.orValue([])
    - name: newConditions
      expression: dyn(object).?status.?conditions.orValue([])
    - name: oldAnnotations
      expression: dyn(oldObject).?metadata.?annotations.orValue({})
    - name: oldLabels
      expression: dyn(oldObject).?metadata.?labels.orValue({})
    - name: oldMetadata
      expression: dyn(oldObject).?metadata.orValue({})
    - name: oldSpec
      expression: dyn(oldObject).?spec.orValue({})
    - name: oldStatus
      expression: dyn(oldObject).?status.orValue({})
    - name: oldTaints
      expression: dyn(oldObject).?spec.?taints.orValue([])
    - name: oldConditions
      expression: dyn(oldObject).?status.?conditions.orValue([])
    - name: closedMetadata
      expression: >-
        variables.newMetadata == variables.oldMetadata ? [] : (
          variables.newMetadata.filter(key, !(key in variables.oldMetadata) || variables.newMetadata[key] != variables.oldMetadata[key]) +
          variables.oldMetadata.filter(key, !(key in variables.newMetadata))
        ).filter(key, !(key in ['labels', 'annotations', 'managedFields']))
    - name: closedSpec
      expression: >-
        variables.newSpec == variables.oldSpec ? [] : (
          variables.newSpec.filter(key, !(key in variables.oldSpec) || variables.newSpec[key] != variables.oldSpec[key]) +
          variables.oldSpec.filter(key, !(key in variables.newSpec))
        ).filter(key, !(key in ['providerID', 'taints']))
    - name: closedStatus
      expression: >-
        variables.newStatus == variables.oldStatus ? [] : (
          variables.newStatus.filter(key, !(key in variables.oldStatus) || variables.newStatus[key] != variables.oldStatus[key]) +
          variables.oldStatus.filter(key, !(key in variables.newStatus))
        ).filter(key, !(key in ['addresses', 'conditions']))
    - name: closedLabels
      expression: >-
        variables.newLabels == variables.oldLabels ? [] : (
          variables.newLabels.filter(key, !(key in variables.oldLabels) || variables.newLabels[key] != variables.oldLabels[key]) +
          variables.oldLabels.filter(key, !(key in variables.newLabels))
        ).filter(key, !(
          key in ['topology.kubernetes.io/zone', 'topology.kubernetes.io/region', 'failure-domain.beta.kubernetes.io/zone', 'failure-domain.beta.kubernetes.io/region'] ||
          !key.matches('(?i)^([^/]*[.])?(kubernetes|k8s)[.]io/') ||
          false))
    - name: closedAnnotations
      expression: >-
        variables.newAnnotations == variables.oldAnnotations ? [] : (
          variables.newAnnotations.filter(key, !(key in variables.oldAnnotations) || variables.newAnnotations[key] != variables.oldAnnotations[key]) +
          variables.oldAnnotations.filter(key, !(key in variables.newAnnotations))
        ).filter(key, !(!key.matches('(?i)^([^/]*[.])?(kubernetes|k8s)[.]io/') ||
          false))
    # Taints are compared whole, so a new value, effect or time is a removal and an addition.
    - name: closedAddedTaints
      expression: >-
        variables.newTaints.filter(taint, !(taint in variables.oldTaints)).map(taint, taint.key).filter(key, !(
          !key.matches('(?i)^([^/]*[.])?(kubernetes|k8s)[.]io/') ||
          false))
    - name: closedRemovedTaints
      expression: >-
        variables.oldTaints.filter(taint, !(taint in variables.newTaints)).map(taint, taint.key).filter(key, !(
          key == 'node.cloudprovider.kubernetes.io/uninitialized' || key.startsWith('yc-node/') ||
          false))
  validations:
    - expression: variables.ownNode != ''
      reason: Forbidden
      message: >-
        this credential is bound to no node: an agent needs the token of a pod on its
        node, or a certificate for the user yc-node-agent:<node name>
    - expression: request.operation == 'UPDATE'
      reason: Forbidden
      message: an agent may not create or delete a Node
    - expression: request.name == variables.ownNode
      reason: Forbidden
      messageExpression: >-
        'the agent of ' + variables.ownNode + ' may change only its own Node'
    - expression: size(variables.closedMetadata) == 0
      reason: Forbidden
      messageExpression: >-
        'an agent may not change metadata.' + string(variables.closedMetadata[0])
    - expression: size(variables.closedSpec) == 0
      reason: Forbidden
      messageExpression: >-
        'an agent may not change spec.' + string(variables.closedSpec[0])
    - expression: size(variables.closedStatus) == 0
      reason: Forbidden
      messageExpression: >-
        'an agent may not change status.' + string(variables.closedStatus[0])
    # Whole lists are compared, because the API server accepts a second condition of one type.
    - expression: >-
        variables.newConditions == variables.oldConditions ||
        variables.newConditions.filter(c, !c.type.startsWith('yc-node/')) ==
        variables.oldConditions.filter(c, !c.type.startsWith('yc-node/'))
      reason: Forbidden
      message: an agent may change only conditions whose type starts with yc-node/
    - expression: size(variables.closedLabels) == 0
      reason: Forbidden
      messageExpression: >-
        'an agent may not change the label ' + string(variables.closedLabels[0]) +
        ' unless the yc-node chart lists it in allowedKeys'
    - expression: size(variables.closedAnnotations) == 0
      reason: Forbidden
      messageExpression: >-
        'an agent may not change the annotation ' + string(variables.closedAnnotations[0]) +
        ' unless the yc-node chart lists it in allowedKeys'
    - expression: size(variables.closedAddedTaints) == 0
      reason: Forbidden
      messageExpression: >-
        'an agent may not add the taint ' + string(variables.closedAddedTaints[0]) +
        ' unless the yc-node chart lists it in allowedKeys'
    - expression: size(variables.closedRemovedTaints) == 0
      reason: Forbidden
      messageExpression: >-
        'an agent may not remove or change the taint ' + string(variables.closedRemovedTaints[0]) +
        ' unless the yc-node chart lists it in allowedKeys'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: yc-node-agent-events
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/name: yc-node
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [events]
        operations: [CREATE]
  failurePolicy: Fail
  matchConditions:
    - name: agents-only
      expression: >-
        request.userInfo.username == "system:serviceaccount:kube-system:yc-node-agent" ||
        request.userInfo.username.startsWith('yc-node-agent:') ||
        'yc-node-agents' in request.userInfo.?groups.orValue([])
  variables:
    # Empty for a credential that is bound to no node.
    - name: ownNode
      expression: >-
        request.userInfo.username == "system:serviceaccount:kube-system:yc-node-agent"
          ? request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
          : request.userInfo.username.startsWith('yc-node-agent:')
            ? request.userInfo.username.substring(size('yc-node-agent:'))
            : ''
  validations:
    - expression: variables.ownNode != ''
      reason: Forbidden
      message: >-
        this credential is bound to no node: an agent needs the token of a pod on its
        node, or a certificate for the user yc-node-agent:<node name>
    # Without dyn, the type checker also tries these on events.k8s.io, and warns.
    - expression: >-
        dyn(object).involvedObject.?kind.orValue('') == 'Node' &&
        dyn(object).involvedObject.?name.orValue('') == variables.ownNode
      reason: Forbidden
      messageExpression: >-
        'the agent of ' + variables.ownNode + ' may report only on its own Node'
    - expression: >-
        dyn(object).?source.?component.orValue('') == 'yc-node-agent' &&
        dyn(object).?reportingComponent.orValue('') in ['', 'yc-node-agent']
      reason: Forbidden
      message: an agent may report only as yc-node-agent
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: yc-node-agent
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/name: yc-node
spec:
  policyName: yc-node-agent
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: yc-node-agent-events
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/name: yc-node
spec:
  policyName: yc-node-agent-events
  validationActions: [Deny]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: yc-node-pruner
  namespace: kube-system
  labels:
    app.kubernetes.io/component: pruner
    app.kubernetes.io/name: yc-node
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: yc-node
      app.kubernetes.io/component: pruner
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: yc-node-agent
  namespace: kube-system
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/name: yc-node
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: yc-node-pruner
  namespace: kube-system
  labels:
    app.kubernetes.io/component: pruner
    app.kubernetes.io/name: yc-node
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: yc-node-agent
  namespace: kube-system
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/name: yc-node
data:
  config.yaml: |
    {}
---
# RBAC cannot say "its own Node only". The policy yc-node-agent does.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: yc-node-agent
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/name: yc-node
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: yc-node-pruner
  labels:
    app.kubernetes.io/component: pruner
    app.kubernetes.io/name: yc-node
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch, delete]
  # The pause switch is an annotation there.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: yc-node-agent
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/name: yc-node
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: yc-node-agent
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: yc-node-agents
  - kind: ServiceAccount
    name: yc-node-agent
    namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: yc-node-pruner
  labels:
    app.kubernetes.io/component: pruner
    app.kubernetes.io/name: yc-node
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: yc-node-pruner
subjects:
  - kind: ServiceAccount
    name: yc-node-pruner
    namespace: kube-system
---
# Events about Nodes live in the namespace default.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: yc-node-agent-events
  namespace: default
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/name: yc-node
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: yc-node-pruner-events
  namespace: default
  labels:
    app.kubernetes.io/component: pruner
    app.kubernetes.io/name: yc-node
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: yc-node-pruner-heartbeats
  namespace: kube-node-lease
  labels:
    app.kubernetes.io/component: pruner
    app.kubernetes.io/name: yc-node
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: yc-node-pruner-election
  namespace: kube-system
  labels:
    app.kubernetes.io/component: pruner
    app.kubernetes.io/name: yc-node
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [yc-node-pruner]
    verbs: [get, update]
  # RBAC cannot limit create to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: yc-node-agent-events
  namespace: default
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/name: yc-node
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: yc-node-agent-events
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: yc-node-agents
  - kind: ServiceAccount
    name: yc-node-agent
    namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: yc-node-pruner-events
  namespace: default
  labels:
    app.kubernetes.io/component: pruner
    app.kubernetes.io/name: yc-node
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: yc-node-pruner-events
subjects:
  - kind: ServiceAccount
    name: yc-node-pruner
    namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: yc-node-pruner-heartbeats
  namespace: kube-node-lease
  labels:
    app.kubernetes.io/component: pruner
    app.kubernetes.io/name: yc-node
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: yc-node-pruner-heartbeats
subjects:
  - kind: ServiceAccount
    name: yc-node-pruner
    namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: yc-node-pruner-election
  namespace: kube-system
  labels:
    app.kubernetes.io/component: pruner
    app.kubernetes.io/name: yc-node
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: yc-node-pruner-election
subjects:
  - kind: ServiceAccount
    name: yc-node-pruner
    namespace: kube-system
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: yc-node-agent
  namespace: kube-system
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/name: yc-node
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: yc-node
      app.kubernetes.io/component: agent
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 100%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app.kubernetes.io/component: agent
        app.kubernetes.io/name: yc-node
    spec:
      serviceAccountName: yc-node-agent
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
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: yc-node/exclude
                operator: DoesNotExist
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-node-critical
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: "yc-node-agent:dev"
          imagePullPolicy: IfNotPresent
          ports:
            - name: metrics
              containerPort: 9791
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
          resources:
            requests:
              cpu: 5m
              memory: 20Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          args:
            - --listen-address=127.0.0.1:9791
          env:
            - name: YC_NODE_LISTEN_ADDRESS
              value: "127.0.0.1:9791"
            - name: YC_NODE_CONFIG
              value: /etc/yc-node/config/config.yaml
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          volumeMounts:
            # A whole directory: the kubelet never updates a subPath.
            - name: config
              mountPath: /etc/yc-node/config
              readOnly: true
      volumes:
        - name: config
          configMap:
            name: yc-node-agent
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: yc-node-pruner
  namespace: kube-system
  labels:
    app.kubernetes.io/component: pruner
    app.kubernetes.io/name: yc-node
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: yc-node
      app.kubernetes.io/component: pruner
  strategy:
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 100%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app.kubernetes.io/component: pruner
        app.kubernetes.io/name: yc-node
    spec:
      serviceAccountName: yc-node-pruner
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
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: node-role.kubernetes.io/control-plane
                operator: Exists
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-cluster-critical
      tolerations:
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
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: yc-node
              app.kubernetes.io/component: pruner
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: yc-node
              app.kubernetes.io/component: pruner
      containers:
        - name: pruner
          image: "yc-node-pruner:dev"
          imagePullPolicy: IfNotPresent
          ports:
            - name: metrics
              containerPort: 9792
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
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          args:
            - --listen-address=127.0.0.1:9792
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
