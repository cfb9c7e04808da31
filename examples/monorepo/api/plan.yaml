targets: [test]
tasks:
  - id: build
    description: Link the program with the library
    run: mkdir -p dist && cat ../lib/dist/lib.sh total.sh >dist/api.sh
    sources: [total.sh, ../lib/dist/lib.sh]
    generates: [dist/api.sh]
  - id: test
    dependencies: [build]
    run: test "$(bash dist/api.sh 250 199)" = '{"total":4.49}'
    sources: [dist/api.sh]
    stateless: true
  - {id: clean, run: rm -rf dist}
