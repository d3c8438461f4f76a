// Usage: node scripts/real-stack.js [COMMAND [ARGUMENT...]]
// Installs the real stack, and runs the command in its namespaces. With no command, it only checks the machine.
import { checkMachine, runOnRealStack } from "./run/on-real-stack.js";
import { reportingSetupErrors } from "./setup/shell.js";

const [command, ...args] = process.argv.slice(2);

await reportingSetupErrors(async () => {
  if (command === undefined) checkMachine();
  else process.exitCode = await runOnRealStack(command, args);
});
