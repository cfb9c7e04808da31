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
        passive-core:
          files: ["**/plan/*.go", "**/dag/*.go", "**/validate/*.go", "**/scheduler/*.go", "**/internal/fields/*.go", "**/internal/flatten/*.go", "**/internal/policy/*.go", "!$test"]
          deny:
            - {pkg: os/exec}
            - {pkg: net}
            - {pkg: database}
            - {pkg: example.com/dagrun/llm}
            - {pkg: example.com/dagrun/internal/proc}
            - {pkg: example.com/dagrun/internal/journal}
        tool-and-llm:
          files: ["**/tool/*.go", "**/llm/*.go", "**/internal/proc/*.go", "!$test"]
          deny:
            - {pkg: example.com/dagrun/scheduler}
        below-the-root:
          files: ["**/internal/**/*.go", "!**/internal/cli/**", "!**/internal/manual/*.go", "!$test"]
          deny:
            - {pkg: example.com/dagrun$}
            - {pkg: example.com/dagrun/cluster}
            - {pkg: example.com/dagrun/internal/cli}
        temporal:
          files: ["$all", "!**/cluster/*.go", "!**/internal/cli/clustercli/*.go", "!**/cmd/dagrun-cluster/*.go"]
          deny:
            - {pkg: go.temporal.io}
            - {pkg: example.com/dagrun/cluster}
        test-support:
          files: ["$all", "!$test", "!**/proctest/*.go"]
          deny:
            - {pkg: example.com/dagrun/internal/modeltest}
            - {pkg: example.com/dagrun/internal/must}
            - {pkg: example.com/dagrun/internal/proc/proctest}
            - {pkg: example.com/dagrun/internal/cache/cachetest}
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [staticcheck]
        text: 'SA5008.*embed' # an option of the JSON library that staticcheck does not know
      # Here and not in nolint comments, which count as unused whenever the linter's cache has lost a deprecation.
      - linters: [staticcheck]
        text: 'SA1019.*\.(MaxTokens|VersionsInfo) is deprecated'
formatters:
  enable: [gofmt]
