#!/bin/sh
# Runs after an install or an upgrade. It enables nothing: no service can start without its kubeconfig.
set -e

systemd-sysusers ${DPKG_ROOT:+--root="$DPKG_ROOT"} yc-node.conf
systemd-tmpfiles ${DPKG_ROOT:+--root="$DPKG_ROOT"} --create yc-node.conf

if [ -d "$DPKG_ROOT/run/systemd/system" ]; then
	systemctl daemon-reload
	# A service that fails to start is in the journal already, and must not leave the package half installed.
	systemctl try-restart yc-node-agent.service yc-node-pruner.service yc-node-controller.service || true
fi
