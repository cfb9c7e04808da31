# A version 1 plan. state/ is what a run of it in /v1 left, with --set STAGE=prod, when "deploy" failed.
version: 1
goal: Ship the release
params:
  STAGE: {default: staging, enum: [staging, prod]}
pools: {cluster: 1}
targets: [deploy]
tools:
  say:
    parameters: {type: object, properties: {text: {type: string}}, required: [text]}
    run: [echo, "${{ args.text }}"]
tasks:
  - {id: version, run: echo 1.0, sources: [plan.yaml]}
  - {id: systems, run: printf 'linux\ndarwin\n'}
  - id: build
    matrix: {OS: "${{ tasks.systems.output }}"}
    tool: say
    args: {text: "${{ matrix.OS }}-${{ tasks.version.output }}"}
  - id: fetch
    run: cat absent
    retry: {attempts: 2, delay: 1ms}
    fallback: [{id: mirror, run: echo from-mirror}]
  - id: checks
    subtasks:
      - {id: lint, optional: true, run: "false"}
      - {id: docs, dependencies: [lint], when: test -d docs, run: "true"}
  - {id: lock, run: mkdir lock, cleanup: rmdir lock}
  - id: deploy
    dependencies: [checks, lock]
    pool: cluster
    secrets: [DEPLOY_TOKEN]
    confirm: Deploy now?
    env: {WHAT: "${{ tasks.version.output }} ${{ tasks.build.output }} ${{ tasks.fetch.output }}"}
    run: echo "using $DEPLOY_TOKEN"; test -e mended; echo "$STAGE $WHAT" >deployed
    check: {run: test -s deployed, every: 1s, timeout: 1m}
    undo: rm -f deployed
