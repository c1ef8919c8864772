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

      # Metadata and certificates have alerts of their own, and maintenance can be announced a day ahead.
      - alert: YCNodeAgentWarning
        expr: yc_node_agent_warnings{reason!~"MetadataUnavailable|MaintenanceAnnounced|CertificateExpiring"} > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The agent on {{ $labels.instance }} keeps reporting {{ $labels.reason }}. The Node's events give the fix.

      - alert: YCNodeAgentCertificateExpiring
        expr: yc_node_agent_client_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        labels:
          severity: warning
        annotations:
          summary: The client certificate of the agent on {{ $labels.instance }} ends within 30 days.
