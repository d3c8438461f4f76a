import { runOnRealStack } from "./run/on-real-stack.js";
import { runWithTools } from "./run/with-tools.js";
import { parseFlags, reportingSetupErrors } from "./setup/shell.js";

await reportingSetupErrors(async () => {
  const { real } = parseFlags("demo", ["real"]);
  process.exitCode = await (real
    ? runOnRealStack("node", ["test/real/demo.ts"])
    : runWithTools("rollout", "node", ["test/sandbox/demo.ts"]));
});
