groups:
  - name: yc-node-agent
    rules:
      - alert: YCNodeMetadataFailing
        expr: yc_node_agent_metadata_up == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The agent on {{ $labels.instance }} cannot read its VM's metadata, so its Node is not kept current.
          runbook_url: docs/troubleshooting.md#ycnodemetadatafailing

      # Metadata has an alert of its own, and maintenance can be announced a day ahead.
      - alert: YCNodeAgentWarning
        expr: yc_node_agent_warnings{reason!~"MetadataUnavailable|MaintenanceAnnounced"} > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The agent on {{ $labels.instance }} keeps reporting {{ $labels.reason }}. The Node's events give the fix.
          runbook_url: docs/troubleshooting.md#ycnodeagentwarning
