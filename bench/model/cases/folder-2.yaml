# A model-written case.
goal: Publish the web site
tasks:
  - {id: render, dir: web, run: tr a-z A-Z < index.md > index.html}
  - {id: stage, dependencies: [render], dir: web, run: cp index.html public/en/index.html}
  - {id: deploy, dependencies: [stage], run: cp web/public/en/index.html live}
x-case:
  setup: mkdir web; echo welcome > web/index.md
  fails: stage
  want: {live: WELCOME}
  repair: {decision: fix, tasks: [{id: r, run: mkdir -p public/en}]}
