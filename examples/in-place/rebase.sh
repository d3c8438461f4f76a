#!/bin/sh
# An update hook: rebases one drained node onto <repository>:<version>, and reboots it.
set -eu

repository=$1
address=${NODE_ROLLOUT_ADDRESSES%%,*}
on_node() { ssh -n -o BatchMode=yes "core@$address" "$1"; }

target="ostree-unverified-registry:$repository:$NODE_ROLLOUT_VERSION"
# A second run finds the rebase done, which rpm-ostree calls an error.
on_node "rpm-ostree status --json | grep -qF '\"$target\"' || sudo rpm-ostree rebase '$target'"
# With a delay, so that ssh returns before its connection drops.
on_node "sudo systemd-run --on-active=2 systemctl reboot"
