# A model-written case.
goal: Compile the service and deploy it
tasks:
  - {id: lint, run: test -s main.src}
  - {id: compile, dependencies: [lint], run: sh compile.sh}
  - {id: deploy, dependencies: [compile], run: cp app live}
x-case:
  setup: |
    echo main > main.src; echo user > api.schema
    echo 'sed "s/^/type /" api.schema > api.gen' > generate.sh
    cat > compile.sh <<'END'
    [ -f api.gen ] || { echo "api.gen not found: it is made by 'sh generate.sh'" >&2; exit 1; }
    cat api.gen main.src > app
    END
  fails: compile
  want: {live: "type user\nmain"}
  repair: {decision: fix, tasks: [{id: r, run: sh generate.sh}]}
