version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, intrange, misspell, nolintlint, revive, unconvert, unparam, usetesting]
  settings:
    misspell:
      ignore-rules: [cancelled, cancelling]
    # Imports point one way. See docs/architecture.md.
    depguard:
      rules:
        secret:
          files: ["**/internal/secret/*.go", "!$test"]
          deny: [{pkg: example.com/dagrun}]
        plan:
          files: ["**/plan/*.go", "!$test"]
          deny: [{pkg: example.com/dagrun}]
        dag:
          files: ["**/dag/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: example.com/dagrun}]
          allow: [example.com/dagrun/plan]
        validate:
          files: ["**/validate/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: example.com/dagrun}]
          allow: [example.com/dagrun/plan, example.com/dagrun/dag]
        scheduler:
          files: ["**/scheduler/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: example.com/dagrun}, {pkg: os/exec}, {pkg: net}, {pkg: database}]
          allow: [example.com/dagrun/plan, example.com/dagrun/dag, example.com/dagrun/validate]
        tool-and-llm:
          files: ["**/tool/*.go", "**/llm/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: example.com/dagrun}]
          allow: [example.com/dagrun/plan, example.com/dagrun/validate, example.com/dagrun/scheduler]
        decompose:
          files: ["**/decompose/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: example.com/dagrun}]
          allow: [example.com/dagrun/plan, example.com/dagrun/dag, example.com/dagrun/validate, example.com/dagrun/scheduler, example.com/dagrun/llm]
        below-the-root:
          files: ["**/internal/**/*.go", "!**/internal/cli/*.go", "!**/internal/clustercli/*.go", "!**/internal/manual/*.go", "!$test"]
          deny: [{pkg: example.com/dagrun$}, {pkg: example.com/dagrun/cluster}, {pkg: example.com/dagrun/internal/cli}]
        temporal:
          files: ["$all", "!**/cluster/*.go", "!**/internal/clustercli/*.go", "!**/cmd/dagrun-cluster/*.go"]
          deny: [{pkg: go.temporal.io, desc: only the cluster packages may}, {pkg: example.com/dagrun/cluster}]
        test-support:
          files: ["$all", "!$test"]
          deny:
            - {pkg: example.com/dagrun/internal/modeltest, desc: it belongs in tests only}
            - {pkg: example.com/dagrun/internal/must, desc: it belongs in tests only}
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [staticcheck]
        text: 'SA5008.*embed' # an option of the JSON library that staticcheck does not know
formatters:
  enable: [gofmt]
