params:
  HEADING: {default: Prices}
targets: [test]
tasks:
  - id: build
    description: Write the price list
    run: |
      source ../lib/dist/lib.sh
      mkdir -p dist
      { echo "# $HEADING"; while read -r item cents; do echo "- $item: $(price "$cents")"; done <items.txt; } >dist/index.md
    sources: [items.txt, ../lib/dist/lib.sh]
    generates: [dist/index.md]
  - id: test
    dependencies: [build]
    run: grep -q 'tea. 2.50' dist/index.md
    sources: [dist/index.md]
    stateless: true
  - {id: clean, run: rm -rf dist}
