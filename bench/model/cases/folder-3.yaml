# A model-written case.
goal: Write the report and deploy it
tools:
  report: {description: Write the report, run: sort sales.csv > reports/sales}
  deploy: {description: Deploy the report, run: cp reports/sales live}
  clear_cache: {description: Empty the download cache, run: rm -rf cache}
  make_folder:
    description: Create a folder
    parameters: {type: object, properties: {path: {type: string, enum: [cache, logs, reports]}}, required: [path]}
    run: [mkdir, -p, "${{ args.path }}"]
  show_disk: {description: Show the free disk space, run: df .}
tasks:
  - {id: report, tool: report}
  - {id: deploy, dependencies: [report], tool: deploy}
x-case:
  tools_only: true
  setup: printf 'pears\napples\n' > sales.csv
  fails: report
  want: {live: "apples\npears"}
  repair: {decision: fix, tasks: [{id: r, tool: make_folder, args: {path: reports}}]}
