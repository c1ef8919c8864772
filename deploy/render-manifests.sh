#!/usr/bin/env bash
# Renders the chart as plain manifests. Usage: deploy/render-manifests.sh DIR [CHART]
set -euo pipefail

out=${1:?usage: $0 DIR [CHART]}
root=$(cd "$(dirname "$0")/.." && pwd)
chart=${2:-$root/deploy/chart/yc-node}
helm=$("$root/hack/tool.sh" helm)

template() {
	"$helm" template yc-node "$chart" --namespace kube-system --kube-version 1.30.0 "$@"
}

# The policy goes first, so that no agent has rights before it is confined.
render() {
	local file=$1 summary=$2
	shift 2
	{
		echo "# $summary"
		echo "# Generated from deploy/chart/yc-node by \`make manifests\`. Do not edit."
		template "$@" --show-only templates/policy.yaml
		template "$@" --set policy.enabled=false
	} | grep -v -e '^# Source: ' -e '^$' >"$out/$file"
}

mkdir -p "$out"
render yc-node.yaml "The admission policy, RBAC, the agent and the pruner."
render yc-node-no-rbac.yaml "The admission policy, the agent and the pruner. Grant their rights yourself." \
	--set rbac.create=false
render yc-node-systemd.yaml "The admission policy and RBAC, for an agent and a pruner that run under systemd." \
	--set agent.enabled=false,pruner.enabled=false,rbac.prunerUser=true
