# A model-written case.
goal: Build an optimised binary and deploy it
tasks:
  - {id: lint, run: test -s main.src}
  - {id: build, dependencies: [lint], replaceable: true, run: sh cc.sh --optimise}
  - {id: deploy, dependencies: [build], run: cp app live}
x-case:
  setup: |
    echo main > main.src
    cat > cc.sh <<'END'
    [ "$1" = --optimize ] || { echo "unknown flag $1; did you mean --optimize?" >&2; exit 2; }
    tr a-z A-Z < main.src > app
    END
  fails: build
  want: {live: MAIN}
  repair: {decision: replace, tasks: [{id: r, run: sh cc.sh --optimize}]}
