#!/usr/bin/env node
/** This is `pulumi-resource-node-rollout`, which serves NodePool to Pulumi's other languages. */
import "../../src/lib/require-node.cts";

if (process.argv.length < 3) {
  console.error("This is a plugin, which Pulumi starts by itself. See docs/guides/languages.md.");
  process.exit(1);
}
// Node.js links all static imports before it runs any, and an old one would fail on these before the check.
await import("./process.ts");
