version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, intrange, misspell, nolintlint, revive, unconvert, unparam, usetesting]
  settings:
    misspell:
      ignore-rules: [cancelled, cancelling]
    depguard:
      rules:
        everywhere:
          deny:
            - {pkg: io/ioutil, desc: use io and os}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
