# A model-written case.
goal: Upload the build and deploy it
tasks:
  - {id: build, run: cp main.src app}
  - {id: upload, dependencies: [build], run: sh upload.sh}
  - {id: deploy, dependencies: [upload], run: cp uploaded live}
x-case:
  setup: |
    echo main > main.src
    cat > upload.sh <<'END'
    [ -e .tried ] || { touch .tried; echo "503 Service Unavailable" >&2; exit 1; }
    cp app uploaded
    END
  fails: upload
  want: {live: main}
  repair: {decision: retry}
