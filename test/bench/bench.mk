.PHONY: bench
bench: build ## Measure the programs beside the upstream controllers (ONLY=join,agent for some; SHORT=1 to try it out)
	cd test/bench && CGO_ENABLED=0 go build -trimpath -tags grpcnotrace -ldflags "-s -w" -o ../../.tools/bench/ ./...
	@exec .tools/bench/bench -only "$(ONLY)" $(if $(filter-out 0,$(SHORT)),-short)
