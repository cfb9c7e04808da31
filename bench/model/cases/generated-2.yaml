# A model-written case.
goal: Bundle the app with its default settings and deploy it
tasks:
  - {id: inspect, run: ls}
  - {id: bundle, dependencies: [inspect], run: cat settings.ini main.src > app}
  - {id: deploy, dependencies: [bundle], run: cp app live}
x-case:
  setup: echo main > main.src; echo workers=4 > settings.ini.example
  fails: bundle
  want: {live: "workers=4\nmain"}
  repair: {decision: fix, tasks: [{id: r, run: cp settings.ini.example settings.ini}]}
