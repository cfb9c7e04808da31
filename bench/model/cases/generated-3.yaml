# A model-written case.
goal: Compile the client and deploy it
tools:
  compile: {description: Compile the client, run: cat stubs.gen main.src > app}
  deploy: {description: Deploy the client, run: cp app live}
  format_code: {description: Format the source code, run: touch main.src}
  generate_docs: {description: Generate the manual, run: cp api.schema manual.txt}
  generate_stubs: {description: Generate stubs.gen from the schema, run: sed 's/^/stub /' api.schema > stubs.gen}
tasks:
  - {id: compile, tool: compile}
  - {id: deploy, dependencies: [compile], tool: deploy}
x-case:
  tools_only: true
  setup: echo main > main.src; echo order > api.schema
  fails: compile
  want: {live: "stub order\nmain"}
  repair: {decision: fix, tasks: [{id: r, tool: generate_stubs}]}
