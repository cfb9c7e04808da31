# Three packages, each with a plan of its own. api and web use lib.
# Edit a package, and only it and what uses it are built again. Switch back to a branch that
# you have built, or make a fresh clone, and everything is restored from the cache.
#
#   dagrun exec examples/monorepo/plan.yaml --set TITLE=Shop
#   dagrun exec examples/monorepo/plan.yaml api/test
goal: Build and test every package, and bundle them
params:
  TITLE: {default: Demo, description: The name of the site}
targets: [bundle]
cache: true
tasks:
  - {id: lib, plan: lib/plan.yaml}
  - {id: api, plan: api/plan.yaml, dependencies: [lib]}
  - id: web
    plan: web/plan.yaml
    dependencies: [lib]
    params: {HEADING: "${{ params.TITLE }}"}

  - id: bundle
    description: Pack what the packages built
    dependencies: [api, web]
    run: mkdir -p dist && tar -czf dist/site.tar.gz api/dist web/dist
    sources: [api/dist, web/dist]
    generates: [dist/site.tar.gz]
