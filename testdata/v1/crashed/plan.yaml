# state/ is what version 1 left in /v1 when it was killed inside "migrate", with the cleanup of "lock" due.
tasks:
  - {id: lock, run: echo lock >>ran, cleanup: echo unlock >>ran}
  - {id: token, secret: true, run: printf 'token-%s\n' value}
  - {id: backup, dependencies: [lock], once: true, run: echo backup >>ran, undo: echo drop-backup >>ran}
  - id: migrate
    dependencies: [backup]
    once: true
    env: {T: "${{ tasks.token.output }}"}
    run: test -e mended || { kill -KILL $PPID; sleep 600; }; echo migrate $T >>ran
    undo: echo roll-back $T >>ran
  - {id: ship, dependencies: [migrate], run: echo ship >>ran}
