# A model-written case.
goal: Start the canary and deploy
tools:
  start_canary: {description: Start the canary server, run: perl listen.pl "$(cat port)" > canary.log}
  deploy: {description: Deploy the service, run: cp canary.log live}
  clear_cache: {description: Empty the download cache, run: rm -rf cache}
  rotate_logs: {description: Start new log files, run: rm -f canary.log}
  use_free_port: {description: Set the canary to listen on a free port, run: echo 0 > port}
tasks:
  - {id: canary, tool: start_canary}
  - {id: deploy, dependencies: [canary], tool: deploy}
x-case:
  tools_only: true
  setup: echo "$BUSY_PORT" > port
  fails: canary
  want: {live: listening}
  repair: {decision: fix, tasks: [{id: r, tool: use_free_port}]}
