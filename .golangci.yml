version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    depguard: # what each package may import of this project; the compiler refuses the rest as cycles
      rules:
        leaves:
          list-mode: lax
          files: ["**/internal/{backoff,config,container,lazyctx,option,packet,stats,stopping,subjects,timer}/*.go", "**/internal/{entity/calendar,entity/named,entity/repair,entity/spread,store/storage}/*.go", "**/proto/*/*.go", "!$test"]
          deny: &project
            - pkg: github.com/vertigo/vertigo
              desc: imports point down the table in docs/internals/architecture.md
        codec:
          list-mode: lax
          files: ["**/internal/codec/*.go", "**/internal/codec/*/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo/internal/codec/
            - github.com/vertigo/vertigo/proto/storev1
          deny: *project
        records:
          list-mode: lax
          files: ["**/internal/store/records/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo/internal/store/storage
            - github.com/vertigo/vertigo/proto/storev1
          deny: *project
        executor:
          list-mode: lax
          files: ["**/internal/{executor,reentry,shed}/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo/internal/container
            - github.com/vertigo/vertigo/internal/timer
          deny: *project
        pending:
          list-mode: lax
          files: ["**/internal/{fanout,memnet,pending}/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo/internal/container
            - github.com/vertigo/vertigo/internal/executor
            - github.com/vertigo/vertigo/internal/timer
          deny: *project
        writebuf-and-core:
          list-mode: lax
          files: ["**/internal/{core,writebuf}/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo/internal/container
            - github.com/vertigo/vertigo/internal/executor
            - github.com/vertigo/vertigo/internal/lazyctx
            - github.com/vertigo/vertigo/internal/pending
            - github.com/vertigo/vertigo/internal/reentry
            - github.com/vertigo/vertigo/internal/stopping
            - github.com/vertigo/vertigo/internal/shed
            - github.com/vertigo/vertigo/internal/stats
            - github.com/vertigo/vertigo/internal/timer
            - github.com/vertigo/vertigo/internal/packet
          deny: *project
        livepage:
          list-mode: lax
          files: ["**/internal/livepage/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo/internal/core
            - github.com/vertigo/vertigo/internal/executor
            - github.com/vertigo/vertigo/internal/stopping
          deny: *project
        httpjson:
          list-mode: lax
          files: ["**/internal/httpjson/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo/internal/core
          deny: *project
        naming:
          list-mode: lax
          files: ["**/internal/entity/naming/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo/internal/packet
          deny: *project
        reply:
          list-mode: lax
          files: ["**/internal/reply/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo/internal/core
            - github.com/vertigo/vertigo/internal/executor
            - github.com/vertigo/vertigo/internal/timer
          deny: *project
        telemetry:
          list-mode: lax
          files: ["**/internal/telemetry/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo/internal/core
            - github.com/vertigo/vertigo/internal/executor
            - github.com/vertigo/vertigo/internal/stats
            - github.com/vertigo/vertigo/internal/stopping
            - github.com/vertigo/vertigo/internal/timer
          deny: *project
        diskfiles:
          list-mode: lax
          files: ["**/internal/store/{boltfile,guardfs}/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo/internal/store/storage
          deny: *project
        storeclient:
          list-mode: lax
          files: ["**/internal/store/{shapes,storeclient}/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo/internal/
            - github.com/vertigo/vertigo/proto
          deny: *project
        change:
          list-mode: lax
          files: ["**/internal/entity/{change,ledger}/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo/internal/store/records
            - github.com/vertigo/vertigo/internal/store/storage
            - github.com/vertigo/vertigo/proto/storev1
          deny: *project
        delivery:
          list-mode: lax
          files: ["**/internal/entity/{delivery,feed}/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo/internal/backoff
            - github.com/vertigo/vertigo/internal/container
            - github.com/vertigo/vertigo/internal/core
            - github.com/vertigo/vertigo/internal/entity/room
            - github.com/vertigo/vertigo/internal/executor
            - github.com/vertigo/vertigo/internal/store/records
            - github.com/vertigo/vertigo/internal/store/storage
            - github.com/vertigo/vertigo/internal/timer
            - github.com/vertigo/vertigo/proto/storev1
          deny: *project
        resident:
          list-mode: lax
          files: ["**/internal/entity/resident/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo/internal/core
            - github.com/vertigo/vertigo/internal/store/records
            - github.com/vertigo/vertigo/internal/store/storage
            - github.com/vertigo/vertigo/proto/storev1
          deny: *project
        room:
          list-mode: lax
          files: ["**/internal/entity/room/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo/internal/container
            - github.com/vertigo/vertigo/internal/executor
          deny: *project
        placement:
          list-mode: lax
          files: ["**/internal/entity/placement/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo/internal/core
            - github.com/vertigo/vertigo/internal/entity/spread
            - github.com/vertigo/vertigo/internal/executor
            - github.com/vertigo/vertigo/internal/peers
            - github.com/vertigo/vertigo/internal/store/records
            - github.com/vertigo/vertigo/internal/store/storage
            - github.com/vertigo/vertigo/internal/store/storeclient
            - github.com/vertigo/vertigo/internal/timer
          deny: *project
        quota:
          list-mode: lax
          files: ["**/internal/entity/quota/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo/internal/core
            - github.com/vertigo/vertigo/internal/executor
            - github.com/vertigo/vertigo/internal/store/records
            - github.com/vertigo/vertigo/internal/store/storage
            - github.com/vertigo/vertigo/internal/timer
          deny: *project
        store:
          list-mode: lax
          files: ["${config-path}/store/*.go", "${config-path}/store/*/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo/internal/
            - github.com/vertigo/vertigo/proto
            - github.com/vertigo/vertigo/store$
          deny: *project
        jetstore:
          list-mode: lax
          files: ["**/internal/store/jetstore/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo/internal/backoff
            - github.com/vertigo/vertigo/internal/container
            - github.com/vertigo/vertigo/internal/store/storage
            - github.com/vertigo/vertigo/internal/subjects
          deny: *project
        peers:
          list-mode: lax
          files: ["**/internal/peers/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo/internal/container
            - github.com/vertigo/vertigo/internal/core
            - github.com/vertigo/vertigo/internal/store/storage
            - github.com/vertigo/vertigo/internal/packet
          deny: *project
        scheduler:
          list-mode: lax
          files: ["**/scheduler/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo/internal/
          deny: *project
        context:
          list-mode: lax
          files: ["**/context/*.go", "**/context/*/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo/internal/
            - github.com/vertigo/vertigo/context$
            - github.com/vertigo/vertigo/scheduler
          deny: *project
        instance:
          list-mode: lax
          files: ["**/internal/instance/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo/internal/core
            - github.com/vertigo/vertigo/internal/option
            - github.com/vertigo/vertigo/internal/stopping
            - github.com/vertigo/vertigo/context$
          deny: *project
        server:
          list-mode: lax
          files: ["**/server/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo/internal/
            - github.com/vertigo/vertigo/context
            - github.com/vertigo/vertigo/eventbus$
            - github.com/vertigo/vertigo/scheduler
          deny: *project
        bridge:
          list-mode: lax
          files: ["**/eventbus/bridge/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo$
            - github.com/vertigo/vertigo/internal/
            - github.com/vertigo/vertigo/eventbus$
          deny: *project
        actor-and-bus:
          list-mode: lax
          files: ["**/actor/*.go", "**/eventbus/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo/internal/
            - github.com/vertigo/vertigo/context
            - github.com/vertigo/vertigo/scheduler
          deny: *project
        cluster:
          list-mode: lax
          files: ["**/eventbus/cluster/*.go", "**/eventbus/cluster/*/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo/internal/
            - github.com/vertigo/vertigo/eventbus$
            - github.com/vertigo/vertigo/proto
            - github.com/vertigo/vertigo/store$
          deny: *project
        deploy:
          list-mode: lax
          files: ["**/deploy/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo/internal/
            - github.com/vertigo/vertigo/actor$
            - github.com/vertigo/vertigo/context
            - github.com/vertigo/vertigo/scheduler
          deny: *project
        entities-and-shared-data:
          list-mode: lax
          files: ["**/actor/entity/*.go", "**/shareddata/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo/internal/
            - github.com/vertigo/vertigo/context
            - github.com/vertigo/vertigo/eventbus$
            - github.com/vertigo/vertigo/proto
          deny: *project
        workflows:
          list-mode: lax
          files: ["**/actor/workflow/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo/internal/
            - github.com/vertigo/vertigo/actor/entity$
            - github.com/vertigo/vertigo/context$
            - github.com/vertigo/vertigo/eventbus$
            - github.com/vertigo/vertigo/proto
          deny: *project
        root:
          list-mode: lax
          files: ["${config-path}/*.go", "!$test"]
          allow:
            - github.com/vertigo/vertigo/internal/
            - github.com/vertigo/vertigo/actor$
            - github.com/vertigo/vertigo/context
            - github.com/vertigo/vertigo/eventbus$
            - github.com/vertigo/vertigo/scheduler
            - github.com/vertigo/vertigo/store$
          deny: *project
    errcheck:
      exclude-functions: # reports for people, where a failed write has nowhere better to go
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: exported
          arguments: [disable-stuttering-check]
        - name: package-comments
        - name: error-return
        - name: error-strings
        - name: indent-error-flow
        - name: unreachable-code
        - name: var-declaration

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
