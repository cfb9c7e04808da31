# Builds a Go program for three platforms, packs each build, and writes checksums.
# A second run does nothing; edit main.go or change VERSION, and what is affected runs again.
#
#   dagrun exec examples/release/plan.yaml --set VERSION=1.2.0
goal: Release hello
params:
  VERSION: {default: 0.1.0, description: The version that the program reports}
env: {CGO_ENABLED: "0"}
targets: [checksums]
tasks:
  - id: vet
    description: Look for mistakes
    run: go vet .
    stateless: true
    sources: ["*.go", go.mod]

  - id: build
    description: Compile and pack one platform
    dependencies: [vet]
    matrix:
      GOOS: [linux, darwin]
      GOARCH: [amd64, arm64]
      exclude: [{GOOS: darwin, GOARCH: amd64}]
    run: |
      go build -trimpath -buildvcs=false -ldflags "-s -X main.version=$VERSION" -o "dist/$GOOS-$GOARCH/hello" .
      tar -czf "dist/hello-$GOOS-$GOARCH.tar.gz" -C "dist/$GOOS-$GOARCH" hello
    sources: ["*.go", go.mod]
    generates: ["dist/hello-${{ matrix.GOOS }}-${{ matrix.GOARCH }}.tar.gz"]

  - id: checksums
    description: List the SHA-256 of each archive
    dependencies: [build]
    run: |
      cd dist
      if command -v sha256sum >/dev/null; then sha256sum *.tar.gz; else shasum -a 256 *.tar.gz; fi | tee SHA256SUMS
    sources: ["dist/*.tar.gz"]
    generates: [dist/SHA256SUMS]

  - id: clean
    description: Delete what was built
    run: rm -rf dist
