version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocritic
    - intrange
    - misspell
    - modernize
    - nilnesserr
    - noctx
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        library:
          files: ["!$test", "**/connect/**", "**/guard/**", "**/registry/**", "**/resolver/**"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/createonce/createonce
            - github.com/olivere/elastic/v7
            - golang.org/x/sync
        protocol:
          files: ["!$test", "**/internal/protocol/**"]
          list-mode: strict
          allow: [errors$, fmt$, slices$, time$, strconv$, github.com/createonce/createonce/internal/fault,
            github.com/createonce/createonce/internal/cluster/glob, github.com/createonce/createonce/internal/cluster/series]
    errcheck:
      exclude-functions: # closing what was only read, and removing scratch files
        - (io.ReadCloser).Close
        - (io.Closer).Close
        - (*os.File).Close
        - (net.Listener).Close
        - (*github.com/gofrs/flock.Flock).Close
        - os.RemoveAll
    forbidigo:
      forbid:
        - pattern: \.PerformRequest$
          msg: requests go through internal/es, which never resends a write
        - pattern: ^(time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)|fault\.(Sleep|Retry)|fmt\.Print.*)$
          msg: the protocol is pure
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      - path: internal/es/client\.go
        linters: [forbidigo]
      - path-except: internal/protocol/
        text: the protocol is pure

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/createonce/createonce]
