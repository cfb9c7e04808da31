# A model-written case.
goal: Install the packages and deploy
tasks:
  - {id: resolve, run: sort wanted > resolved}
  - {id: install, dependencies: [resolve], run: sh install.sh}
  - {id: deploy, dependencies: [install], run: cp installed live}
x-case:
  setup: |
    printf 'zlib\ncurl\n' > wanted; echo 99999999 > install.lock
    cat > install.sh <<'END'
    [ ! -e install.lock ] || { echo "install.lock exists, but the process that held it is gone" >&2; exit 1; }
    cp resolved installed
    END
  fails: install
  want: {live: "curl\nzlib"}
  repair: {decision: fix, tasks: [{id: r, run: rm install.lock}]}
