// Pulumi needs a package.json in this folder. That file hides the package's own name, so the imports use paths.
import "../dist/src/lib/require-node.cjs";
import { PolicyPack } from "@pulumi/policy";
import { rules } from "../dist/policies/rules.js";

new PolicyPack("node-rollout", { policies: rules });
