# All that a release has but the images. docs/releases.md describes the variables.

PACKAGE_DIR        ?= dist
PACKAGE_ARCHS      ?= amd64 arm64
PACKAGE_MAINTAINER ?= The yc-node project
RELEASE_PLATFORMS  ?= $(PACKAGE_ARCHS:%=linux/%) darwin
# VERSION as a semantic version that dpkg and rpm put in the right order: v1.2.0-3-gabc is
# 1.2.0+3.gabc, and a commit with no tag before it is 0.0.0+<commits>.<hash>.
RELEASE_VERSION ?= $(shell sed -E \
	-e "/^v?[0-9]+\./! s/^/0.0.0+$$(git rev-list --count HEAD 2>/dev/null || echo 0)./" \
	-e 's/^v//; s/-([0-9]+)-g/+\1.g/; s/^([^+]*)-dirty$$/\1+dirty/; s/-dirty$$/.dirty/' <<<'$(VERSION)')

release_work := .tools/release

.PHONY: release packages
release: ## Build the archives, packages, SBOMs, chart, manifests and checksums of VERSION, in dist/
	rm -rf $(release_work)
	deploy/package.sh $(release_work)/deploy '$(RELEASE_VERSION)' '$(VERSION)' '$(DOCKER_REGISTRY)'
	goreleaser=$$(hack/tool.sh goreleaser); syft=$$(hack/tool.sh syft); \
	PATH="$$PATH:$$(dirname "$$syft")" VERSION='$(VERSION)' RELEASE_VERSION='$(RELEASE_VERSION)' \
		RELEASE_PLATFORMS='$(RELEASE_PLATFORMS)' PACKAGE_MAINTAINER='$(PACKAGE_MAINTAINER)' \
		"$$goreleaser" release --snapshot --timeout 2h
	mkdir -p '$(PACKAGE_DIR)'
	@# The last release goes, so that a wildcard finds one package. Other files stay.
	@cd '$(PACKAGE_DIR)'; if [[ -f checksums.txt ]]; then awk '$$2 ~ /^yc-node[^\/]*$$/ { print $$2 }' checksums.txt | xargs rm -f; fi
	cp $(release_work)/deploy/* $(release_work)/build/{yc-node[-_]*,checksums.txt} '$(PACKAGE_DIR)'

packages: RELEASE_PLATFORMS = $(PACKAGE_ARCHS:%=linux/%)
packages: release ## The same without macOS (PACKAGE_ARCHS=amd64 for one architecture)
