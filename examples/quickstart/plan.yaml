# Searches four ranges for primes at once, joins the lists, and recovers from a step that fails.
# It needs only bash and coreutils, and writes only to out/.
#
#   dagrun exec examples/quickstart/plan.yaml
goal: Find the primes below 40,000, and publish the list
tasks:
  - id: clean
    description: Start from an empty folder
    run: rm -rf out && mkdir out

  - id: search
    description: Find the primes of one range
    dependencies: [clean]
    matrix: {FROM: [0, 10000, 20000, 30000]}
    run: |
      for ((n = FROM > 2 ? FROM : 2; n < FROM + 10000; n++)); do
        for ((d = 2; d * d <= n && n % d; d++)); do :; done
        if ((d * d > n)); then echo "$n"; fi
      done >"out/from-$FROM.txt"

  - id: merge
    description: Join the ranges, and print the count
    dependencies: [search]
    run: sort -n out/from-*.txt | tee out/primes.txt | wc -l | tr -d ' '
    check: test "$(tail -n 1 out/primes.txt)" = 39989

  - id: publish
    description: Copy the list to the site, whose folder nobody has made
    dependencies: [merge]
    run: cp out/primes.txt out/site/primes.txt
    fallback:
      - {id: make-site, run: mkdir out/site}
      - {id: copy, dependencies: [make-site], run: cp out/primes.txt out/site/primes.txt}

  - id: report
    dependencies: [publish]
    env: {COUNT: "${{ tasks.merge.output }}"}
    run: echo "published $COUNT primes in out/site/primes.txt"
