# A model-written case.
goal: Download the data set and deploy it
tasks:
  - {id: prepare, run: mkdir -p data}
  - {id: download, dependencies: [prepare], run: sh download.sh}
  - {id: deploy, dependencies: [download], run: cp data/rows live}
x-case:
  setup: |
    mkdir -p remote/backup; echo 42 rows > remote/backup/rows; echo primary > mirror.conf
    cat > download.sh <<'END'
    mirror=$(cat mirror.conf)
    [ -d "remote/$mirror" ] || { echo "mirror '$mirror' (from mirror.conf) is down; mirrors that are up: $(ls remote)" >&2; exit 1; }
    cp "remote/$mirror/rows" data/rows
    END
  fails: download
  want: {live: 42 rows}
  repair: {decision: fix, tasks: [{id: r, run: echo backup > mirror.conf}]}
