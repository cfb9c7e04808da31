targets: [test]
tasks:
  - id: build
    description: Join the library's files
    run: mkdir -p dist && cat src/*.sh >dist/lib.sh
    sources: [src]
    generates: [dist/lib.sh]
  - id: test
    dependencies: [build]
    run: source dist/lib.sh; test "$(price 1205)" = 12.05
    sources: [dist/lib.sh]
    stateless: true
  - {id: clean, run: rm -rf dist}
