# A model-written case.
goal: Preview the site on any port (0 picks a free one) and deploy it
tasks:
  - {id: build, run: cp index.md site}
  - {id: preview, dependencies: [build], replaceable: true, run: perl listen.pl "$(cat usual-port)" > preview.log, check: grep -q listening preview.log}
  - {id: deploy, dependencies: [preview], run: cat site preview.log > live}
x-case:
  setup: echo welcome > index.md; echo "$BUSY_PORT" > usual-port
  fails: preview
  want: {live: "welcome\nlistening"}
  repair: {decision: replace, tasks: [{id: r, run: perl listen.pl 0 > preview.log}]}
