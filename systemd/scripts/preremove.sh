#!/bin/sh
# Runs before an upgrade too. On a removal dpkg passes "remove", and rpm the number of versions left.
set -e

case "$1" in
remove | 0)
	systemctl ${DPKG_ROOT:+--root="$DPKG_ROOT"} --no-reload disable yc-node-agent.service yc-node-pruner.service yc-node-controller.service
	if [ -d "$DPKG_ROOT/run/systemd/system" ]; then
		systemctl stop yc-node-agent.service yc-node-pruner.service yc-node-controller.service
	fi
	;;
esac
