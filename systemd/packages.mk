# deb and rpm files, from the recipe nfpm.yaml.

PACKAGE_ARCHS   ?= amd64 arm64
PACKAGE_FORMATS ?= deb rpm
PACKAGE_DIR     ?= dist
# dpkg warns of a package with no maintainer, so put your own address here.
PACKAGE_MAINTAINER ?= yc-node <root@localhost>
# VERSION, spelled so that dpkg and rpm accept it and put it in order: v1.2.0-rc1 is 1.2.0~rc1,
# v1.2.0-3-gabc is 1.2.0+3.gabc, and a commit with no tag before it is 0.0.0+<commits>.<hash>.
PACKAGE_VERSION ?= $(shell sed -E \
	-e "/^v?[0-9]+\./! s/^/0.0.0+$$(git rev-list --count HEAD 2>/dev/null || echo 0)./" \
	-e 's/^v//; s/-([0-9]+)-g/+\1.g/; s/-dirty$$/+dirty/; s/^([0-9.]+)-/\1~/; s/[^[:alnum:].+~]/./g' <<<'$(VERSION)')

.PHONY: packages $(PACKAGE_ARCHS:%=packages-%)
packages: $(PACKAGE_ARCHS:%=packages-%) ## Build deb and rpm files for amd64 and arm64, in dist/

$(PACKAGE_ARCHS:%=packages-%): packages-%:
	GOOS=linux GOARCH=$* $(GO_RELEASE) -o '$(PACKAGE_DIR)/linux-$*/yc-node-agent' ./agent
	GOOS=linux GOARCH=$* $(GO_RELEASE) -o '$(PACKAGE_DIR)/linux-$*/yc-node-pruner' ./pruner
	GOOS=linux GOARCH=$* $(GO_RELEASE) -o '$(PACKAGE_DIR)/linux-$*/yc-node-controller' ./controller
	@nfpm=$$(hack/tool.sh nfpm); \
	export PACKAGE_ARCH=$* PACKAGE_BINARIES='$(PACKAGE_DIR)/linux-$*' PACKAGE_VERSION='$(PACKAGE_VERSION)' PACKAGE_MAINTAINER='$(PACKAGE_MAINTAINER)'; \
	for format in $(PACKAGE_FORMATS); do "$$nfpm" package --config systemd/nfpm.yaml --packager "$$format" --target '$(PACKAGE_DIR)'; done
