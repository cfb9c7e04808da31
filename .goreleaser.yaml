version: 2
project_name: dagrun

before:
  hooks:
    - go run ./internal/manual bin/share

builds:
  - &build
    id: dagrun
    main: ./cmd/dagrun
    binary: dagrun
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X example.com/dagrun/internal/cli.release={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
  - <<: *build
    id: dagrun-cluster
    main: ./cmd/dagrun-cluster
    binary: dagrun-cluster

archives:
  - formats: [tar.gz]
    wrap_in_directory: true
    files:
      - LICENSE
      - README.md
      - CHANGELOG.md
      - docs/*.md
      - docs/images/*
      - examples/**/*
      - {src: bin/share/completions/*, dst: completions, strip_parent: true}
      - {src: bin/share/man/*, dst: man/man1, strip_parent: true}

changelog:
  disable: true
