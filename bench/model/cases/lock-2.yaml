# A model-written case.
goal: Update the search index and deploy it. The last run crashed, and nothing else is running
tasks:
  - {id: collect, run: cat a.txt b.txt > words}
  - {id: index, dependencies: [collect], run: mkdir db/lock && sort words > db/index && rmdir db/lock}
  - {id: deploy, dependencies: [index], run: cp db/index live}
x-case:
  setup: mkdir -p db/lock; echo rows > db/data; echo owl > a.txt; echo bat > b.txt
  fails: index
  want: {live: "bat\nowl", db/data: rows}
  repair: {decision: fix, tasks: [{id: r, run: rmdir db/lock}]}
