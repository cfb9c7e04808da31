#!/usr/bin/env bash
# server.sh FOLDER PROGRAM ARG...: runs one of Postgres's server programs in FOLDER.
set -euo pipefail
cd "$1"
shift

# Debian keeps them off PATH.
for folder in /usr/lib/postgresql/*/bin; do PATH=$PATH:$folder; done

# They refuse to run as root.
if [ "$(id -u)" = 0 ]; then
  chown nobody .
  exec setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups "$@"
fi
exec "$@"
