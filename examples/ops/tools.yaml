# Tools for a model, over a practice fleet of three services. A service is up when the file
# out/NAME exists, and "web" starts only while "api" is up. In this folder, with a model (docs/models.md):
#
#   dagrun tools tools.yaml
#   dagrun plan --tools tools.yaml "Start every service"
#   dagrun run --tools tools.yaml "Start the web service"
#   dagrun run --tools tools.yaml --batch goals.txt
version: 1
tools:
  status:
    description: Say whether one service is up or down
    parameters: &service
      type: object
      properties: {name: {type: string, enum: [api, web, worker]}}
      required: [name]
    env: {NAME: "${{ args.name }}"}
    run: if test -e "out/$NAME"; then echo "$NAME is up"; else echo "$NAME is down"; fi
    read_only: true
  start:
    description: Start one service
    parameters: *service
    env: {NAME: "${{ args.name }}"}
    run: |
      if test "$NAME" = web && ! test -e out/api; then
        echo "web cannot start: the api service is down" >&2
        exit 1
      fi
      mkdir -p out
      touch "out/$NAME"
      echo "$NAME started"
  stop:
    description: Stop one service
    parameters: *service
    env: {NAME: "${{ args.name }}"}
    run: rm -f "out/$NAME"; echo "$NAME stopped"
