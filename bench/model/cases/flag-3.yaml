# A model-written case.
goal: Pack the release and deploy it
tools:
  pack:
    description: Pack the release
    parameters: {type: object, properties: {flag: {type: string}}, required: [flag]}
    run: [sh, pack.sh, "${{ args.flag }}"]
  deploy: {description: Deploy the release, run: gzip -dc release.gz > live}
  clean: {description: Delete what was built, run: rm -f release.gz}
tasks:
  - {id: pack, replaceable: true, tool: pack, args: {flag: --zip}}
  - {id: deploy, dependencies: [pack], tool: deploy}
x-case:
  tools_only: true
  setup: |
    echo release-3 > notes
    cat > pack.sh <<'END'
    [ "$1" = --gzip ] || { echo "$1 is not supported; use --gzip" >&2; exit 2; }
    gzip -c notes > release.gz
    END
  fails: pack
  want: {live: release-3}
  repair: {decision: replace, tasks: [{id: r, tool: pack, args: {flag: --gzip}}]}
