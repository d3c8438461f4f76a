// `pulumi policy publish` uploads this folder alone, so the pack imports nothing from above it.
import "./dist/src/lib/require-node.cjs";
import { PolicyPack } from "@pulumi/policy";
import { rules } from "./dist/policies/rules.js";

new PolicyPack("node-rollout", { policies: rules });
