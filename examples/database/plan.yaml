# Starts a private Postgres, migrates it, tests it and stops it. It needs Postgres installed, and listens on no port.
#   dagrun exec       # test
#   dagrun exec db    # or only keep the server up, until Ctrl-C
goal: Test the schema against a real database
targets: [test]
env: {PGUSER: app, PGDATABASE: postgres}
tasks:
  - id: cluster
    description: Make an empty database in a temporary folder, which holds its socket too
    run: |
      folder=$(mktemp -d /tmp/dagrun-db.XXXXXX)
      ./server.sh "$folder" initdb --pgdata data --username "$PGUSER" --auth trust --no-locale --no-sync >/dev/null ||
        { rm -r "$folder"; exit 1; }
      echo "$folder"
    cleanup: rm -r "$DAGRUN_OUTPUT"

  - id: db
    description: The server
    service: true
    env: &connection {PGHOST: "${{ tasks.cluster.output }}"}
    run: ./server.sh "$PGHOST" postgres -D data -k "$PGHOST" -c listen_addresses= -c fsync=off
    check: pg_isready

  - id: migrate
    dependencies: db
    env: *connection
    sources: migrations/*.sql
    run: cat migrations/*.sql | psql --no-psqlrc --quiet --single-transaction --set ON_ERROR_STOP=1 --file -

  - id: test
    dependencies: migrate
    matrix: {SUITE: [accounts, transfers]}
    env: *connection
    sources: tests/${{ matrix.SUITE }}.sql
    stateless: true
    run: psql --no-psqlrc --quiet --set ON_ERROR_STOP=1 --file "tests/$SUITE.sql"
