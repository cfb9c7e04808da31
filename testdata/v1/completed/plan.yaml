# state/ is what version 1 left in /v1 after a run with --set STAGE=prod that succeeded.
params:
  STAGE: {default: dev}
tasks:
  - {id: build, run: cp src out; echo build >>ran, sources: [src], generates: [out]}
  - {id: name, run: echo app-7, sources: [src]}
  - id: deploy
    dependencies: [build]
    env: {NAME: "${{ tasks.name.output }}"}
    subtasks:
      - {id: copy, matrix: {ZONE: [a, b]}, run: "true", undo: echo remove $NAME $STAGE $ZONE >>ran}
    undo: echo close $STAGE >>ran
