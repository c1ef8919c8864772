#!/bin/sh
# Runs after a removal or an upgrade. Only dpkg's purge takes the credentials away.
set -e

if [ "$1" = purge ]; then
	rm -rf "$DPKG_ROOT/etc/yc-node/agent" "$DPKG_ROOT/etc/yc-node/pruner" "$DPKG_ROOT/etc/yc-node/controller"
fi

if [ -d "$DPKG_ROOT/run/systemd/system" ]; then
	systemctl daemon-reload
fi
