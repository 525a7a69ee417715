version: "2"

run:
  timeout: 15m
  allow-parallel-runners: true

linters:
  default: standard
  disable:
    - govet # scripts/lint runs the toolchain's own.
  enable:
    - errorlint
    - misspell
    - nolintlint
    - unconvert
  settings:
    errcheck:
      # A message that cannot be printed has nowhere to report that.
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    errorlint:
      errorf: false
    misspell:
      ignore-rules: [cancelled, cancelling, signalled]
    nolintlint:
      require-explanation: true
      require-specific: true

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
