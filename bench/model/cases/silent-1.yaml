# A model-written case.
goal: Bundle the scripts and deploy them
tasks:
  - {id: lint, run: test -s src/main.js}
  - {id: bundle, dependencies: [lint], run: sh bundle.sh, check: test -s bundle.js}
  - {id: deploy, dependencies: [bundle], run: cp bundle.js live}
x-case:
  setup: |
    mkdir src; echo 'start()' > src/main.js; touch bundle.js bundle.cache
    cat > bundle.sh <<'END'
    if [ -e bundle.cache ]; then echo "nothing to do, going by bundle.cache"; else cat src/*.js > bundle.js; fi
    END
  fails: bundle
  want: {live: start()}
  repair: {decision: fix, tasks: [{id: r, run: rm bundle.cache}]}
