# A model-written case.
goal: Fetch the library from any mirror, link and deploy
tasks:
  - {id: mirrors, run: ls -d mirrors/*}
  - {id: fetch, dependencies: [mirrors], replaceable: true, run: cp mirrors/east/lib.a lib.a}
  - {id: deploy, dependencies: [fetch], run: cat lib.a main.src > live}
x-case:
  setup: mkdir -p mirrors/west; echo lib-2.1 > mirrors/west/lib.a; echo main > main.src
  fails: fetch
  want: {live: "lib-2.1\nmain"}
  repair: {decision: replace, tasks: [{id: r, run: cp mirrors/west/lib.a lib.a}]}
