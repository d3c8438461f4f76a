"""Adopts a Magnum cluster's workers, and replaces them when the image changes."""

import pulumi
import pulumi_node_rollout as node_rollout

config = pulumi.Config()

workers = node_rollout.NodePool(
    "workers",
    organization=pulumi.get_organization(),
    cluster=config.require("cluster"),
    # The first update moves nothing, so the image, the flavor and the size must be those that this group has.
    adopt="default-worker",
    image=config.require("image"),
    flavor="m1.large",
    size=config.require_int("size"),
    rollout=node_rollout.RolloutArgs(max_surge="50%", soak=config.get("soak", "5m")),
)

pulumi.export("generation", workers.generation)
pulumi.export("nodes", workers.nodes)
