# A dagrun plan. "dagrun exec" runs it, "dagrun validate" checks it, "dagrun list" shows it.
# For completion in your editor: dagrun schema > plan.schema.json, and start this file with
# a comment that reads "yaml-language-server: $schema=plan.schema.json".
version: 1
goal: Build and test a greeting

# Each parameter reaches every task as an environment variable: dagrun exec --set NAME=you
# With from_env, your own variable of that name works too.
params:
  NAME: {default: world, from_env: true, description: Whom to greet}

tasks:
  # Tasks that do not wait for each other run in parallel.
  - id: year
    description: Work out a value for other tasks
    run: date +%Y

  - id: lint
    description: A string is a bash script, and a list is an argv
    run: [echo, Nothing to complain of]
    # It leaves nothing behind, so running it does not make its dependents run again.
    stateless: true

  - id: build
    description: Write the greeting
    # A reference implies the dependency. Values reach a script through env, so they never become code.
    env:
      YEAR: ${{ tasks.year.output }}
    run: |
      mkdir -p dist
      echo "Hello, $NAME, in $YEAR" > dist/greeting.txt
    # It is skipped while its definition, its sources and what it generates are unchanged.
    sources: ["*.{yaml,yml,json}"]
    generates: [dist/greeting.txt]
    # It counts as done only if this passes afterwards.
    check: test -s dist/greeting.txt

  - id: test
    description: Prove that it works
    dependencies: [build, lint]
    run: grep Hello dist/greeting.txt
    stateless: true
    retry: {attempts: 2, delay: 1s}
    timeout: 1m
