# A model-written case.
goal: Stamp the version into the page and deploy it
tasks:
  - {id: template, run: cat page.in}
  - {id: stamp, dependencies: [template], replaceable: true, run: sed s/@VER@/2.0/ page.in > page, check: grep -q 'version 2.0' page}
  - {id: deploy, dependencies: [stamp], run: cp page live}
x-case:
  setup: echo 'shop, version @VERSION@' > page.in
  fails: stamp
  want: {live: "shop, version 2.0"}
  repair: {decision: replace, tasks: [{id: r, run: sed s/@VERSION@/2.0/ page.in > page}]}
