#!/bin/sh
# Usage: run-sdk-command.sh NAME [ARGUMENT...]
# Runs cmd/NAME of the @pulumi/pulumi that the working directory would import.
name=$1
shift
folder=$(pwd -P)
until [ -d "$folder/node_modules/@pulumi/pulumi" ]; do
  if [ -z "$folder" ]; then
    echo "@pulumi/pulumi is not installed in or above $PWD. Run npm install." >&2
    exit 1
  fi
  folder=${folder%/*}
done
# No exec: Pulumi's own launcher also keeps a shell between the CLI and the provider, and tests should meet that.
node $SANDBOX_NODE_FLAGS --require "$(dirname "$0")/save-compile-cache.cjs" "$folder/node_modules/@pulumi/pulumi/cmd/$name" "$@"
exit $?
