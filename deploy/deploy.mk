# The plain manifests, generated from the chart.

.PHONY: manifests verify-manifests

manifests: ## Generate deploy/manifests from the chart
	deploy/render-manifests.sh deploy/manifests

verify-manifests: ## Fail if deploy/manifests differs from what the chart generates
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && deploy/render-manifests.sh "$$fresh" && \
	{ diff -ru deploy/manifests "$$fresh" || { echo 'deploy/manifests is stale: run `make manifests`' >&2; exit 1; }; }
