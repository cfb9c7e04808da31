# A plan with one task that is only described. In this folder, with a model (docs/models.md):
#
#   dagrun decompose outline.yaml bring-up --tools tools.yaml --strategy sequential   split it into tool calls
#   dagrun exec outline.yaml --tools tools.yaml --agent --monitor                     or have the model do it
#   dagrun validate outline.yaml --tools tools.yaml --estimate                        what that would take
version: 1
goal: Bring the site up
tasks:
  - id: bring-up
    description: Start the api service, then the web service
    complexity: 8
    expect: Both services have started
    check: test -e out/api && test -e out/web
  - id: announce
    dependencies: [bring-up]
    run: echo "The site is up"
