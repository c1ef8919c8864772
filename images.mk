# Container images. docs/images.md describes the variables.

DOCKER           ?= docker
DOCKER_TAG       ?= dev
DOCKER_REGISTRY  ?=
DOCKER_PLATFORMS ?= linux/amd64,linux/arm64
DOCKER_ARGS      ?=

image_programs := agent pruner controller
image_name      = $(if $(strip $(DOCKER_REGISTRY)),$(patsubst %/,%,$(strip $(DOCKER_REGISTRY)))/)yc-node-$*:$(strip $(DOCKER_TAG))
image_arguments = --file Dockerfile.$* --tag '$(image_name)' \
	--build-arg 'VERSION=$(VERSION)' --build-arg 'REVISION=$(shell git rev-parse HEAD 2>/dev/null)' \
	$(if $(BUILDER_IMAGE),--build-arg 'BUILDER_IMAGE=$(BUILDER_IMAGE)') $(DOCKER_ARGS) .

.PHONY: docker-build docker-push $(image_programs:%=docker-build-%) $(image_programs:%=docker-push-%)

docker-build: $(image_programs:%=docker-build-%) ## Build the images for this machine's platform, tagged DOCKER_TAG

docker-push: $(image_programs:%=docker-push-%) ## Build the images for amd64 and arm64, and push them to DOCKER_REGISTRY

$(image_programs:%=docker-build-%): docker-build-%:
	$(DOCKER) build $(image_arguments)

$(image_programs:%=docker-push-%): docker-push-%:
	$(if $(strip $(DOCKER_REGISTRY)),,$(error Set DOCKER_REGISTRY to the registry and path to push to, as in DOCKER_REGISTRY=registry.example.com/team))
	$(DOCKER) buildx build --platform '$(DOCKER_PLATFORMS)' --push $(image_arguments)
