# state/ is what version 1 left in /v1 after a run that succeeded, and an undo that failed at "base".
tasks:
  - {id: base, run: "true", undo: test -e mended; echo base >>ran}
  - {id: top, dependencies: [base], run: "true", undo: echo top >>ran}
