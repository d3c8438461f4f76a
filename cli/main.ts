#!/usr/bin/env node
import { EXIT } from "../src/cli/exit-codes.ts";

try {
  await import("../src/lib/require-node.cts");
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exit(EXIT.failed);
}
// Node.js links all static imports before it runs any, and an old one would fail on these before the check.
await (process.argv[2] === "terraform-provider" ? import("../src/terraform/main.ts") : import("../src/cli/process.ts"));
