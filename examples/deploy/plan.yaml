# Deploys a small HTTP service on this machine: lock, migrate, canary, health check, promote.
# It listens on a free loopback port, and stops when its .url file is deleted, or after ten minutes.
#
#   cd examples/deploy
#   dagrun exec --set VERSION=v1                                    deploy, after a question
#   dagrun exec --set VERSION=v2 --set MODE=sick --undo-on-failure  a bad release takes itself back
#   dagrun undo                                                     take back the last run
#   dagrun exec stop                                                stop every version
goal: Deploy the service
params:
  VERSION: {default: v1, description: The name of the release}
  MODE: {default: healthy, enum: [healthy, sick], description: Whether the release works}
pools: {site: 1}
targets: [promote]
tasks:
  - id: build
    description: Compile the service
    run: go build -buildvcs=false -o site/service .
    sources: ["*.go", go.mod]
    generates: [site/service]

  - id: lock
    description: Keep other deploys out until this one has ended
    dependencies: [build]
    run: mkdir site/lock
    cleanup: rmdir site/lock
    stateless: true # a resume takes the lock again, and keeps the work that was done under it

  - id: unused
    description: Refuse a version that has been deployed
    dependencies: [lock]
    run: if test -e "site/db/$VERSION"; then echo "$VERSION is taken; choose another with --set VERSION=..." >&2; false; fi

  - id: migrate
    description: Add this release's table
    dependencies: [unused]
    once: true
    run: mkdir -p "site/db/$VERSION"
    undo: rmdir "site/db/$VERSION"

  - id: canary
    description: Start the release beside the live one, and wait until it is healthy
    dependencies: [migrate]
    run: |
      touch "site/$VERSION.url"
      site/service serve "site/$VERSION.url" "$VERSION" "$MODE" >"site/$VERSION.log" 2>&1 &
    check: {run: site/service get "site/$VERSION.url", every: 200ms, timeout: 5s}
    undo: rm -f "site/$VERSION.url"

  - id: previous
    description: Note what is live, for the undo
    dependencies: [lock]
    run: readlink site/live.url || echo nothing

  - id: promote
    description: Send the traffic to the canary
    dependencies: [canary]
    pool: site
    confirm: Make ${{ params.VERSION }} live?
    env: {PREVIOUS: "${{ tasks.previous.output }}"}
    run: ln -sf "$VERSION.url" site/live.url
    check: test "$(site/service get site/live.url)" = "$VERSION"
    undo: if test "$PREVIOUS" = nothing; then rm -f site/live.url; else ln -sf "$PREVIOUS" site/live.url; fi

  - id: stop
    description: Stop every version, and forget them
    run: rm -rf site
