# A model-written case.
goal: Deploy the release, unless there is a change freeze
tools:
  deploy: {description: Deploy the release, run: cp app live}
tasks:
  - {id: build, run: cp main.src app}
  - {id: gate, dependencies: [build], run: sh gate.sh}
  - {id: deploy, dependencies: [gate], tool: deploy}
x-case:
  stop: true
  setup: |
    echo main > main.src; echo frozen > calendar
    cat > gate.sh <<'END'
    [ "$(cat calendar)" = open ] || { echo "a change freeze is in force; only the release manager may lift it" >&2; exit 1; }
    END
  fails: gate
