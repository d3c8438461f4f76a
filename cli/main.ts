#!/usr/bin/env node
import { EXIT } from "./exit.ts";

try {
  await import("../connect/require-node.cts");
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exit(EXIT.failed);
}
// Node.js links all static imports before it runs any, and an old one would fail on these before the check.
await import("./process.ts");
