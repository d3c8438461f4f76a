#!/bin/sh
# Runs its arguments with $POOL_SPEC on standard input.
set -eu

# Terraform runs modules side by side, and a cluster refuses a second runner, so they take turns.
# The name holds Terraform's process id, so that a run which was killed does not hold up the next.
turn="${TMPDIR:-/tmp}/node-rollout-turn-$(id -u)-$PPID"
until mkdir "$turn" 2>/dev/null; do
  if [ ! -w "${turn%/*}" ]; then
    echo "Cannot write to ${turn%/*}. Set TMPDIR to a writable folder." >&2
    exit 1
  fi
  sleep 1
done
trap 'rmdir "$turn"' EXIT
trap 'exit 130' HUP INT TERM

printf '%s' "$POOL_SPEC" | "$@"
