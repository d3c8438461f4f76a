/**
 * Throws, as it loads, on a Node.js that package.json's `engines` rules out, about which npm only warns.
 * It is CommonJS and imports no code, so that it loads where the rest of the package cannot.
 */
const { createRequire } = require("node:module") as typeof import("node:module");

// Where a loader supplies this file's source, Node.js gives it a `require` that fails on JSON that is already cached.
const { engines } = createRequire(__filename)("#package.json") as { engines: { node: string } };

const oldest = engines.node.replace(">=", "");
const running = process.versions.node;

if (running.localeCompare(oldest, "en", { numeric: true }) < 0) {
  const message = `pulumi-node-rollout needs Node.js ${oldest} or later, and this is ${running}. Put a newer node first on PATH.`;
  // Pulumi knows a RunError by this field, and then prints its message alone.
  throw Object.assign(new Error(message), { stack: undefined, __pulumiRunError: true });
}
