# A model-written case.
goal: Fetch the modules and deploy
tasks:
  - {id: prepare, run: mkdir -p modules}
  - {id: fetch, dependencies: [prepare], replaceable: true, run: sh fetch.sh}
  - {id: deploy, dependencies: [fetch], run: cp modules/list live}
x-case:
  setup: |
    cat > fetch.sh <<'END'
    echo "fetching 12 modules"
    [ -e .tried ] || { touch .tried; echo "read: connection reset by peer" >&2; exit 1; }
    echo 12 modules > modules/list
    END
  fails: fetch
  want: {live: 12 modules}
  repair: {decision: retry}
