import { parseArgs } from "node:util";
import { setUp } from "./setup/set-up.js";
import { reportingFaults, SetupError } from "./setup/shell.js";

function parseOptions() {
  try {
    return parseArgs({ options: { "current-pulumi": { type: "boolean" } } }).values;
  } catch (error) {
    throw new SetupError(`${error.message}. Usage: npm run setup [-- --current-pulumi]`);
  }
}

await reportingFaults(async () => {
  await setUp({ currentPulumi: parseOptions()["current-pulumi"] });
  console.log('Ready. To use the tools by hand: export PATH="$PWD/.tools/bin:$PATH"');
});
