# A model-written case.
goal: Sort the host list without repeats and deploy it
tasks:
  - {id: gather, run: cat east west > hosts}
  - {id: sort, dependencies: [gather], replaceable: true, run: sort --no-repeats hosts > sorted}
  - {id: deploy, dependencies: [sort], run: cp sorted live}
x-case:
  setup: printf 'web\ndb\n' > east; printf 'db\napi\n' > west
  fails: sort
  want: {live: "api\ndb\nweb"}
  repair: {decision: replace, tasks: [{id: r, run: sort -u hosts > sorted}]}
