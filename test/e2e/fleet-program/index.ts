// A pool of one name in each of the config's clusters.
import * as pulumi from "@pulumi/pulumi";
import { NodePool } from "pulumi-node-rollout";

for (const [site, args] of Object.entries(new pulumi.Config().requireObject("sites")))
  new NodePool(`${site}-workers`, { name: "workers", ...args });
