// Pulumi wants a package.json in this folder, which hides the package's own name from it: hence the path.
import "../dist/src/lib/require-node.cjs";
import { PolicyPack } from "@pulumi/policy";
import { rules } from "../dist/policies/rules.js";

new PolicyPack("node-rollout", { policies: rules });
