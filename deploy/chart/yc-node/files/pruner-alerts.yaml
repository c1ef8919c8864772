# Each rule about Nodes aggregates over the replicas, so that a change of leader does not restart its clock.
groups:
  - name: yc-node-pruner
    rules:
      # The gauge counts only Nodes older than --uninitialized-warning-after.
      - alert: YCNodeUninitialized
        expr: max(yc_node_pruner_uninitialized_nodes) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "Nodes that are stuck uninitialized, and take no pods: {{ $value }}."

      - alert: YCNodeBootNotRecorded
        expr: max(yc_node_pruner_warnings{reason="BootNotRecorded"}) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "Nodes whose agents have not placed their boot taints since a reboot: {{ $value }}."

      - alert: YCNodeKubeletAliveWithoutVM
        expr: max(yc_node_pruner_warnings{reason="KubeletAliveWithoutVM"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Nodes with a live kubelet whose VM is gone: {{ $value }}. A new VM has probably reused the name."

      - alert: YCNodePrunerBlind
        expr: max by (folder) (yc_node_pruner_listing_believable) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The pruner has no trusted listing of the folder {{ $labels.folder }}, and deletes none of its Nodes.

      - alert: YCNodePrunerLeaderless
        expr: absent(yc_node_pruner_leader == 1)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: No pruner leads, or only one in a dry run, so the Nodes of deleted VMs stay.

      # The budget refills every minute, so the gauge can dip while Nodes still wait.
      - alert: YCNodePrunerOutOfBudget
        expr: max(max_over_time(yc_node_pruner_warnings{reason="BudgetExhausted"}[2m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Nodes keep coming due faster than --max-deletions allows. Check that so many VMs were meant to go.

      - alert: YCNodePrunerCertificateExpiring
        expr: yc_node_pruner_client_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        labels:
          severity: warning
        annotations:
          summary: The client certificate of the pruner on {{ $labels.instance }} ends within 30 days.
