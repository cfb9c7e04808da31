# A model-written case.
goal: Export the catalogue and deploy it
tools:
  export: {description: Export the catalogue from the replica, run: cp replica catalogue; echo "exported $(wc -l < replica) rows from the replica"}
  deploy: {description: Deploy the catalogue, run: cp catalogue live}
  clear_cache: {description: Empty the download cache, run: rm -rf cache}
  rotate_logs: {description: Start new log files, run: rm -f export.log}
  sync_replica: {description: Copy the primary's rows to the replica, run: cp primary replica}
tasks:
  - {id: export, tool: export, check: test -s catalogue}
  - {id: deploy, dependencies: [export], tool: deploy}
x-case:
  tools_only: true
  setup: echo hats > primary; touch replica
  fails: export
  want: {live: hats}
  repair: {decision: fix, tasks: [{id: r, tool: sync_replica}]}
