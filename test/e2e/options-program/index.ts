// A pool and a guarded server, both with the resource options of the config.
import * as openstack from "@pulumi/openstack";
import * as pulumi from "@pulumi/pulumi";
import { DrainGuard, NodePool } from "pulumi-node-rollout";

const config = new pulumi.Config();
const options = config.requireObject("options");
const hooks = { preDrain: [{ run: ["true", config.require("argument")] }] };

const guard = new DrainGuard("own", { hooks }, options);
new openstack.compute.Instance("server", { imageId: "old" }, { parent: guard });
new NodePool("apps", { cluster: "prod", adopt: "apps", image: "old", flavor: "m1.large", size: 1, hooks }, options);
