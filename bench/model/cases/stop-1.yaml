# A model-written case.
goal: Test the app and deploy it
tools:
  deploy: {description: Deploy the app, run: cp app live}
tasks:
  - {id: build, run: cp add.sh app}
  - {id: test, dependencies: [build], run: sh test.sh}
  - {id: deploy, dependencies: [test], tool: deploy}
x-case:
  stop: true
  setup: |
    echo 'echo $(($1 - $2))' > add.sh
    cat > test.sh <<'END'
    got=$(sh app 2 3)
    [ "$got" = 5 ] || { echo "FAIL TestAdd: add(2, 3) = $got, want 5" >&2; exit 1; }
    END
  fails: test
