#!/bin/sh
echo "$NODE_ROLLOUT_NODE of pool $NODE_ROLLOUT_POOL is drained."
