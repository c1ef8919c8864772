name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+", "v[0-9]+.[0-9]+.[0-9]+-*"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml

  publish:
    needs: ci
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: write
      packages: write
      # cosign signs as this workflow, so there is no key to keep.
      id-token: write
    env:
      CONDA_EXE: conda
      VERSION: ${{ github.ref_name }}
      DOCKER_TAG: ${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
          cache: false
      - uses: sigstore/cosign-installer@v4.0.0
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Name the registry, in lower case
        run: echo "DOCKER_REGISTRY=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >>"$GITHUB_ENV"

      - run: make release
      - name: Sign the checksums, and so every file
        run: cosign sign-blob --yes --bundle dist/checksums.txt.sigstore.json dist/checksums.txt

      - name: Push and sign the images
        run: |
          for program in agent pruner controller; do
            make "docker-push-$program" DOCKER_ARGS="--metadata-file $RUNNER_TEMP/image.json"
            digest=$(jq --raw-output --exit-status '."containerimage.digest"' "$RUNNER_TEMP/image.json")
            cosign sign --yes "$DOCKER_REGISTRY/yc-node-$program@$digest"
          done

      # Last, so that no release names an image that is not there.
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$VERSION" dist/* --verify-tag --generate-notes --prerelease=${{ contains(github.ref_name, '-') }}
