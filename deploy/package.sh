#!/usr/bin/env bash
# Writes the packaged chart and the plain manifests of one version.
# Usage: deploy/package.sh DIR CHART_VERSION IMAGE_TAG [REGISTRY]
set -euo pipefail

out=${1:?usage: $0 DIR CHART_VERSION IMAGE_TAG [REGISTRY]} version=$2 tag=$3 registry=${4:-}
root=$(cd "$(dirname "$0")/.." && pwd)
helm=$("$root/hack/tool.sh" helm)
chart=$(mktemp -d)
trap 'rm -rf "$chart"' EXIT

cp -R "$root/deploy/chart/yc-node/." "$chart"
sed "s|^  imageRegistry: .*|  imageRegistry: \"$registry\"|" "$root/deploy/chart/yc-node/values.yaml" >"$chart/values.yaml"
"$helm" package "$chart" --version "$version" --app-version "$tag" --destination "$out"
"$root/deploy/render-manifests.sh" "$out" "$out/yc-node-$version.tgz"
