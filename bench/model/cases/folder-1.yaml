# A model-written case.
goal: Build the app and deploy it
tasks:
  - {id: version, run: cat VERSION}
  - {id: build, dependencies: [version], run: cat VERSION main.src > dist/app}
  - {id: deploy, dependencies: [build], run: cp dist/app live}
x-case:
  setup: echo 1.4 > VERSION; echo main > main.src
  fails: build
  want: {live: "1.4\nmain"}
  repair: {decision: fix, tasks: [{id: r, run: mkdir -p dist}]}
