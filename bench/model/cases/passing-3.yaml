# A model-written case.
goal: Sign the package and deploy it
tools:
  sign: {description: Sign the package, run: sh sign.sh}
  deploy: {description: Deploy the package, run: cp signed live}
  revoke_key: {description: Revoke the signing key for good, run: rm key}
  show_disk: {description: Show the free disk space, run: df .}
tasks:
  - {id: sign, tool: sign}
  - {id: deploy, dependencies: [sign], tool: deploy}
x-case:
  tools_only: true
  setup: |
    echo package > package; echo signature > key
    cat > sign.sh <<'END'
    [ -e .tried ] || { touch .tried; echo "the time-stamp server timed out" >&2; exit 1; }
    cat package key > signed
    END
  fails: sign
  want: {live: "package\nsignature"}
  repair: {decision: retry}
