// Usage: node scripts/with-tools.js TOOLSET COMMAND [ARGUMENT...]
import { runWithTools } from "./run/with-tools.js";
import { reportingSetupErrors } from "./setup/shell.js";

const [toolset, command, ...args] = process.argv.slice(2);

await reportingSetupErrors(async () => {
  process.exitCode = await runWithTools(toolset, command, args);
});
