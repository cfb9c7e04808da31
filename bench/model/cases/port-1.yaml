# A model-written case.
goal: Smoke-test the server on any port and deploy it
tasks:
  - {id: build, run: cp main.src app}
  - {id: smoke, dependencies: [build], run: sh smoke.sh}
  - {id: deploy, dependencies: [smoke], run: cat app smoke.log > live}
x-case:
  setup: |
    echo main > main.src; echo "$BUSY_PORT" > port.txt
    cat > smoke.sh <<'END'
    perl listen.pl "$(cat port.txt)" > smoke.log || { echo "the port is read from port.txt; 0 picks a free one" >&2; exit 1; }
    END
  fails: smoke
  want: {live: "main\nlistening"}
  repair: {decision: fix, tasks: [{id: r, run: echo 0 > port.txt}]}
