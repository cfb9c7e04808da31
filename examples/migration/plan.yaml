# A data migration that switches source. The primary export was cut short, so reading it
# fails, and the replica takes its place. With no model, the fallback makes the switch:
#
#   dagrun exec examples/migration/plan.yaml
#
# In this folder, with a model (docs/models.md), the same tools are planned for, and a repair makes the switch:
#
#   dagrun run --tools plan.yaml "Migrate the customers from the primary source"
version: 1
goal: Migrate the customers to the new format
tools:
  extract:
    description: Read the customers from one source, and print the path of the staged rows. The sources hold the same data.
    parameters:
      type: object
      properties: {source: {type: string, enum: [primary, replica]}}
      required: [source]
    env: {SOURCE: "${{ args.source }}"}
    run: |
      file="sources/$SOURCE.csv"
      if ! tail -n 1 "$file" | grep -qx "END,$(grep -c '^[0-9]' "$file")"; then
        echo "$file is cut short: it does not end with its row count" >&2
        exit 1
      fi
      mkdir -p out
      grep '^[0-9]' "$file" > "out/$SOURCE.rows"
      echo "out/$SOURCE.rows"
  load:
    description: Convert staged rows, and write them to out/customers.jsonl
    parameters:
      type: object
      properties: {rows: {type: string, pattern: '^out/[a-z]+\.rows$', description: The output of extract}}
      required: [rows]
    env: {ROWS: "${{ args.rows }}"}
    run: |
      awk -F, '{ printf "{\"id\":%d,\"company\":\"%s\",\"country\":\"%s\"}\n", $1, $2, toupper($3) }' "$ROWS" > out/customers.partial
      mv out/customers.partial out/customers.jsonl
      echo "Loaded $(grep -c . out/customers.jsonl) customers from $ROWS"
tasks:
  - id: extract
    tool: extract
    args: {source: primary}
    fallback:
      - {id: extract-replica, tool: extract, args: {source: replica}}
  - id: load
    tool: load
    args: {rows: "${{ tasks.extract.output }}"}
    env: {STAGED: "${{ tasks.extract.output }}"}
    check: test "$(grep -c . out/customers.jsonl)" = "$(grep -c . "$STAGED")"
    undo: rm -f out/customers.jsonl
